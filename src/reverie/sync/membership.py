"""This machine's sync settings, which are stored with the key in the vault's sidecar directory."""

import json
import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path

from reverie.errors import NotFound, StorageError
from reverie.filesystem import get_sync_membership_path, write_atomically


def generate_machine_id() -> str:
    return secrets.token_hex(8)


@dataclass
class Membership:
    directory: str
    key: str = field(repr=False)
    name: str
    machine: str = field(default_factory=generate_machine_id)
    excluded_scopes: list[str] = field(default_factory=list)
    removed_machines: list[str] = field(default_factory=list)
    revocations: dict[str, str] = field(default_factory=dict)  # file name: hexadecimal content, for each replaced key


def find_membership(sidecar_directory: Path) -> Membership | None:
    path = get_sync_membership_path(sidecar_directory)
    try:
        return Membership(**json.loads(path.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        return None
    except ValueError, TypeError:
        raise StorageError(f"{path} is damaged; delete it, and run `reverie sync join` again.") from None


def get_membership(sidecar_directory: Path) -> Membership:
    if membership := find_membership(sidecar_directory):
        return membership
    raise NotFound("This vault does not sync; run `reverie sync init DIRECTORY` or `reverie sync join DIRECTORY`.")


def save_membership(sidecar_directory: Path, membership: Membership) -> None:
    write_atomically(get_sync_membership_path(sidecar_directory), json.dumps(asdict(membership), indent=2))
