"""The files of the sync directory and their encryption. docs/sync.md specifies the format."""

import hmac
import os
import re
import secrets
import zlib
from dataclasses import dataclass
from pathlib import Path

import orjson
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from reverie.errors import InvalidInput, ReverieError

HEADER = b"reverie-sync-1\n"
KEY_BYTES = 32
NONCE_BYTES = 12
COMPRESSION_LEVEL = 1  # higher levels take several times as long, for a fifth less


class IncompleteFile(ReverieError):
    """The transport has not delivered the whole file yet."""


class InvalidFile(ReverieError):
    """The file fails authentication, or has a newer format."""


@dataclass
class Manifest:
    """The current state of one machine's replica."""

    name: str
    vault: str
    generation: int  # increases with each write
    time: str  # of the sync that wrote it, in ISO 8601
    seq: int  # the ledger position that the replica reflects
    segments: dict[str, int]  # file name: size in bytes, oldest first
    applied: dict[str, int]  # machine id: the `seq` of its last merged manifest
    removed: list[str]  # machine ids


def generate_key() -> str:
    return secrets.token_hex(KEY_BYTES)


def normalize_key(key: str) -> str:
    if not re.fullmatch(f"[0-9a-f]{{{2 * KEY_BYTES}}}", key := key.strip().lower()):
        raise InvalidInput(f"key must be {2 * KEY_BYTES} hexadecimal digits; `reverie sync key` prints it.")
    return key


class SyncDirectory:
    """The sync directory, as the holder of one key sees it."""

    def __init__(self, path: Path, key: str) -> None:
        self.path = path
        secret = bytes.fromhex(key)
        self._cipher = ChaCha20Poly1305(hmac.digest(secret, b"encryption", "sha256"))
        self._naming_key = hmac.digest(secret, b"naming", "sha256")
        self.key_id = hmac.digest(secret, b"id", "sha256").hex()[:16]
        self.manifest_name, self.revocation_name = f"{self.key_id}.manifest", f"{self.key_id}.revoked"

    def list_machines(self) -> list[str]:
        return sorted(
            path.name for path in self.path.iterdir() if re.fullmatch(r"[0-9a-f]{16}", path.name) and path.is_dir()
        )

    def compute_segment_name(self, machine: str, plaintext: bytes) -> str:
        return hmac.digest(self._naming_key, machine.encode() + plaintext, "sha256").hex()[:32] + ".segment"

    def encrypt_file(self, machine: str, name: str, plaintext: bytes) -> bytes:
        nonce, compressed = os.urandom(NONCE_BYTES), zlib.compress(plaintext, COMPRESSION_LEVEL)
        return HEADER + nonce + self._cipher.encrypt(nonce, compressed, HEADER + f"{machine}/{name}".encode())

    def read_compressed(self, machine: str, name: str, expected_size: int = 0) -> bytes:
        """Return the authenticated content of a file, for `zlib.decompress`."""
        path = self.path / machine / name
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            raise IncompleteFile(f"{path} has not arrived.") from None
        except OSError as error:
            raise InvalidFile(f"{path} cannot be read: {error.strerror}.") from None
        body_offset = len(HEADER) + NONCE_BYTES
        if len(content) < max(expected_size, body_offset):
            raise IncompleteFile(f"{path} has arrived only in part.")
        if re.match(rb"reverie-sync-\d+\n", content) and not content.startswith(HEADER):
            raise InvalidFile(f"{path} has a newer format; upgrade Reverie on this machine.")
        header, nonce = content[: len(HEADER)], content[len(HEADER) : body_offset]
        try:
            return self._cipher.decrypt(nonce, content[body_offset:], header + f"{machine}/{name}".encode())
        except InvalidTag:
            raise InvalidFile(
                f"{path} is altered or half-copied, and was not applied. If this persists, delete it: its machine"
                " writes it again."
            ) from None

    def read_manifest(self, machine: str) -> Manifest:
        return Manifest(**orjson.loads(zlib.decompress(self.read_compressed(machine, self.manifest_name))))

    def find_manifest(self, machine: str) -> Manifest | None:
        try:
            return self.read_manifest(machine)
        except IncompleteFile, InvalidFile:
            return None

    def is_file_intact(self, machine: str, name: str) -> bool:
        try:
            self.read_compressed(machine, name)
        except IncompleteFile, InvalidFile:
            return False
        return True

    def is_key_revoked(self) -> bool:
        return any(self.is_file_intact(machine, self.revocation_name) for machine in self.list_machines())
