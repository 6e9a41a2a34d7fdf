"""Factories and queries for the tests of mounts and the hub."""

import subprocess
import sys
from unittest.mock import patch

from reverie import config
from reverie.sharing.hub.member import open_member
from reverie.storage import journal

DEPLOY_TEXT = "Deploys go out from the release branch"
_SEARCH_SCRIPT = """
import pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*"):
    content = path.read_bytes().lower() if path.is_file() else b""
    if any(term.lower().encode() in content for term in sys.argv[2:]):
        print(path.relative_to(sys.argv[1]).as_posix())
"""


def recall_texts(vault, query, scope="shop", **options):
    return [hit.text for hit in vault.recall(query, scope=scope, mode="fast", **options)]


def find_files_containing(*terms):
    """Search in a subprocess: closing a database file in this process would release its POSIX locks."""
    command = [sys.executable, "-S", "-c", _SEARCH_SCRIPT, config.get_home_directory() / "vaults", *terms]
    return sorted(subprocess.check_output(command, text=True).split())


def find_vaults_containing(*terms):
    return {path.partition(".")[0] for path in find_files_containing(*terms)}


def patch_clock(timestamp):
    """Make every transaction in the block start at `timestamp`."""
    return patch.object(journal, "get_current_time", return_value=timestamp)


def get_login(vault):
    with open_member(vault.store) as member:
        return member.membership.login


class Team:
    """A hub with the steward "lead". Members publish the scope "shop" by default."""

    def __init__(self, dsn, make_vault):
        self.dsn, self.make_vault = dsn, make_vault
        self.lead = make_vault("lead")
        self.lead.hub_init(dsn, "lead")
        self.lead.hub_publish("shop")
        self.vaults = [self.lead]

    def add_member(self, name, *scopes, read_only=False):
        vault, scopes = self.make_vault(name), scopes or ("shop",)
        vault.hub_join(self.lead.hub_invite(name, *scopes, read_only=read_only).invitation)
        for scope in () if read_only else scopes:
            vault.hub_publish(scope)
        self.vaults.append(vault)
        return vault

    def sync_vaults(self, *vaults):
        """Sync `vaults` in order; by default every member twice, so that each has every other's changes."""
        for vault in vaults or self.vaults * 2:
            assert vault.hub_sync().rejected == []

    def open_connection(self, vault=None):
        """Connect with the role of `vault`, or as the administrator."""
        import psycopg

        return psycopg.connect(autocommit=True, **(get_login(vault) if vault else {"conninfo": self.dsn}))

    def execute_sql(self, query, parameters=None):
        with self.open_connection() as connection:
            cursor = connection.execute(query, parameters)
            return cursor.fetchall() if cursor.description else cursor.rowcount
