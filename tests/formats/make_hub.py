"""Write a hub and its members of the current format: python -m tests.formats.make_hub. Existing ones are frozen."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import reverie
from benchmarks import postgres
from reverie import config

MEMBER_NAMES = "lead", "ana"
MEMBER_FILES = "{}.db", "{}.db.d/signing.key", "{}.db.d/hub/mirror.db", "{}.db.d/hub/membership.json"
ONTOLOGY = """version = 1
types.service = "Something that we deploy"
relations.port = { subject = "service", object = "number", single = true }
"""


def populate_hub(dsn, lead, ana):
    lead.hub_init(dsn, "lead")
    lead.hub_change_model(ONTOLOGY)
    ana.hub_join(lead.hub_invite("ana", "shop").invitation)
    for vault, port in (lead, "7001"), (ana, "7002"):
        vault.hub_publish("shop")
        vault.state_fact("Checkout", "port", port, scope="shop")
    lead.remember("供應商的發票寄到上海分公司", scope="shop")
    lead.remember("Tag each release", kind="rule", scope="shop", when="publishing a package")
    adopted_id = ana.remember("Résumés are filed in the Zanzibar bucket", scope="shop").memory.id
    ana.remember("The party is at Quillmarsh", scope="shop")
    ana.hub_sync()
    lead.hub_merge()
    lead.hub_rule(lead.hub_conflicts()[0].id, "ana", "It moved in May")
    lead.adopt(f"{adopted_id}@ana")
    lead.hub_sync()
    # The fixture is frozen before the reader has seen this erasure, and before the last memory is published.
    ana.forget(matching="Quillmarsh")
    ana.hub_sync()
    ana.remember("Backups run at midnight", scope="shop")


def dump_hub(server):
    """Return the SQL that creates the hub's roles and schema."""
    roles, schema = (
        subprocess.check_output([server.bin_directory / program, "-d", server.dsn, *options], encoding="utf-8")
        for program, *options in [("pg_dumpall", "--roles-only"), ("pg_dump", "--inserts", "--schema=reverie")]
    )
    return re.sub(r"(?m)^(?:--|\\|SET |\w+ ROLE postgres\b).*\n|^\n", "", roles + schema)


def write_fixture(server, home):
    with reverie.open(home / "lead.db") as lead, reverie.open(home / "ana.db") as ana:
        populate_hub(server.dsn, lead, ana)
        output_directory = Path(__file__).with_name(str(lead.status().format)) / "hub"
    output_directory.mkdir()
    (output_directory / "hub.sql").write_text(dump_hub(server), encoding="utf-8")
    for name in MEMBER_NAMES:
        (output_directory / f"{name}.db.d" / "hub").mkdir(parents=True)
        for template in MEMBER_FILES:
            shutil.copyfile(home / template.format(name), output_directory / template.format(name))


def redirect_membership(path, server):
    """Point the logins in the membership file `path` at `server`."""
    membership = json.loads(path.read_text(encoding="utf-8"))
    membership["login"]["port"] = str(server.port)
    if "admin_login" in membership:
        membership["admin_login"] |= {"port": str(server.port), "password": server.password}
    path.write_text(json.dumps(membership), encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, postgres.run_server(postgres.find_bin_directory()) as server:
        os.environ.update(HOME=directory, REVERIE_HOME=directory)
        config.save_settings(embedder=str(Path(directory, "no-model")))
        write_fixture(server, Path(directory))
