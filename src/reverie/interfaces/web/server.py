"""The HTTP server, bound to the loopback interface."""

import socket
from contextlib import closing

import uvicorn

from reverie import InvalidInput, Vault
from reverie.interfaces.web.app import build_app
from reverie.interfaces.web.sessions import Authenticator

LOOPBACK_ADDRESS = "127.0.0.1"


class Server:
    """Binds its port on construction, so that a link works as soon as it is printed."""

    def __init__(self, vault: Vault, port: int) -> None:
        try:
            self._socket = socket.create_server((LOOPBACK_ADDRESS, port))
        except OSError as error:
            raise InvalidInput(f"Can't listen on port {port} ({error.strerror}); try --port 0.") from None
        # asyncio sets this only on its own sockets. Without it, every response waits 40 ms for an acknowledgement.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{LOOPBACK_ADDRESS}:{self._socket.getsockname()[1]}"
        self._authenticator = Authenticator(vault)
        # No access log: URLs contain tokens and queries.
        config = uvicorn.Config(
            build_app(self._authenticator),
            ws="none",
            access_log=False,
            log_level="warning",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        self._uvicorn = uvicorn.Server(config)

    def create_link(self, *, single_use: bool = False) -> str:
        return f"{self.url}/?token={self._authenticator.create_link_secret(single_use=single_use)}"

    def run(self) -> None:
        with self._socket, closing(self._authenticator.vaults):
            self._uvicorn.run([self._socket])

    def stop(self) -> None:
        self._uvicorn.should_exit = True
