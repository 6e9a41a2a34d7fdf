"""A disposable PostgreSQL server on loopback, in a temporary directory, for tests and benchmarks."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def find_bin_directory() -> Path | None:
    """Debian installs the server's programs outside PATH."""
    initdb_path = shutil.which("initdb")
    candidates = [Path(initdb_path)] if initdb_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return candidates[-1].resolve().parent if candidates else None


class PostgresServer:
    def __init__(self, bin_directory: Path, directory: Path, settings: dict[str, str]) -> None:
        self.bin_directory, self.directory, self.log_path = bin_directory, directory, directory / "server.log"
        self.password = secrets.token_hex(12)
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # initdb rejects root
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        (directory / "password").write_text(self.password, encoding="utf-8")
        for path in (directory, directory / "password") if self._user else ():
            shutil.chown(path, self._user)
        self._run_program(
            "initdb", "-U", "postgres", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N"
        )
        settings = {"listen_addresses": "127.0.0.1", "port": str(self.port), "unix_socket_directories": ""} | settings
        with (directory / "data" / "postgresql.conf").open("a", encoding="utf-8") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def _run_program(self, program: str, *arguments: str) -> None:
        command = [self.bin_directory / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.directory, user=self._user, stdout=subprocess.DEVNULL, check=True)

    def start(self) -> None:
        self._run_program("pg_ctl", "start", "-w", "-l", self.log_path.name)

    def stop(self) -> None:
        """Simulate a crash: no checkpoint, and no notification of clients."""
        self._run_program("pg_ctl", "stop", "-w", "-m", "immediate")

    @property
    def dsn(self) -> str:
        return f"postgresql://postgres:{self.password}@127.0.0.1:{self.port}/postgres"


@contextmanager
def run_server(bin_directory: Path, **settings: str) -> Iterator[PostgresServer]:
    with tempfile.TemporaryDirectory(prefix="reverie-postgres-") as directory:
        server = PostgresServer(bin_directory, Path(directory), settings)
        server.start()
        try:
            yield server
        finally:
            server.stop()
