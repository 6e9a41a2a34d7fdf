"""Ed25519 signatures. The private key is in the sidecar directory, so a copy of the vault file cannot sign.

`cryptography` is slow to import, so each function imports what it needs.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reverie.errors import InvalidInput, StorageError
from reverie.filesystem import make_file_lock, write_atomically

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

KEY_FILE_NAME = "signing.key"


def ensure_public_key(sidecar_directory: Path) -> str:
    """Return the vault's public key in hex, generating the key pair on first use."""
    return _ensure_private_key(sidecar_directory).public_key().public_bytes_raw().hex()


def sign_bytes(sidecar_directory: Path, data: bytes) -> str:
    """Return the signature of `data` in hex."""
    return _ensure_private_key(sidecar_directory).sign(data).hex()


def is_valid_signature(public_key: str, data: bytes, signature: str) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key)).verify(bytes.fromhex(signature), data)
    except InvalidSignature, ValueError, TypeError:
        return False
    return True


def sign_document(sidecar_directory: Path, claims: Mapping[str, Any]) -> dict[str, Any]:
    """Return `claims` plus the public `key` and a `signature` that covers both."""
    document = {**claims, "key": ensure_public_key(sidecar_directory)}
    return document | {"signature": sign_bytes(sidecar_directory, _canonicalize_document(document))}


def find_signature_error(
    sidecar_directory: Path, document: Mapping[str, Any], expected_key: str | None = None
) -> str | None:
    """Return why `document` is untrusted, or None. `expected_key` defaults to the vault's key, if it has one."""
    if not is_valid_signature(document.get("key", ""), _canonicalize_document(document), document.get("signature", "")):
        return "its signature does not match its content"
    if not expected_key and (sidecar_directory / KEY_FILE_NAME).exists():
        expected_key = ensure_public_key(sidecar_directory)
    if expected_key and expected_key.lower() != document["key"]:
        return f"it was signed with the key {document['key']}, not the expected key {expected_key}"
    return None


def read_signed_document(path: Path, format_name: str, field_types: Mapping[str, type]) -> dict[str, Any]:
    """Read a signed document and validate its format and field types. The caller must check its signature."""
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InvalidInput(f"Cannot read {path} as JSON ({error}); expected a {format_name} file.") from None
    if not isinstance(document, dict) or document.get("format") != format_name:
        raise InvalidInput(f"{path} must be a JSON object whose 'format' is {format_name!r}.")
    for name, field_type in {"key": str, "signature": str, **field_types}.items():
        if type(document.get(name)) is not field_type:
            raise InvalidInput(f"{path}: the field {name!r} is missing or not of type {field_type.__name__}.")
    return document


def _canonicalize_document(document: Mapping[str, Any]) -> bytes:
    claims = {name: value for name, value in document.items() if name != "signature"}
    return json.dumps(claims, sort_keys=True, separators=(",", ":")).encode()


def _ensure_private_key(sidecar_directory: Path) -> Ed25519PrivateKey:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    key_path = sidecar_directory / KEY_FILE_NAME
    if not key_path.exists():
        _create_key_file(key_path)
    try:
        private_key = load_pem_private_key(key_path.read_bytes(), None)
    except ValueError, TypeError:
        private_key = None
    if not isinstance(private_key, Ed25519PrivateKey):
        raise StorageError(
            f"{key_path} is not an Ed25519 private key; restore the original, or delete it to generate a new one."
        )
    return private_key


def _create_key_file(key_path: Path) -> None:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    with make_file_lock(key_path.parent, "signing"):
        if not key_path.exists():
            pem = Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            write_atomically(key_path, pem)
