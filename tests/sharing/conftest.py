from contextlib import ExitStack

import pytest

import reverie
from benchmarks import postgres
from reverie import config
from reverie.inference import loader
from tests.support.sharing import Team


@pytest.fixture(scope="session")
def server():
    """Logs every statement with its parameters, so that tests can search the log for passwords."""
    pytest.importorskip("psycopg", reason="needs the hub extra")
    if (bin_directory := postgres.find_bin_directory()) is None:
        pytest.skip("needs the PostgreSQL server's programs (initdb, pg_ctl), version 15 or later")
    with postgres.run_server(bin_directory, fsync="off", log_statement="all") as postgres_server:
        yield postgres_server


@pytest.fixture
def dsn(server):
    """The connection string of a database without a hub."""
    import psycopg

    with psycopg.connect(server.dsn, autocommit=True) as connection:
        connection.execute("DROP SCHEMA IF EXISTS reverie CASCADE")
    return server.dsn


@pytest.fixture
def make_vault(home):
    """The vaults have no embedder, unless the test calls `enable_embedder`."""
    config.save_settings(embedder=str(home / "no-model"))
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(reverie.open(config.get_vault_path(name)))


@pytest.fixture
def enable_embedder():
    def enable_default_embedder():
        settings = config.save_settings(embedder=reverie.Settings().embedder)
        if loader.load_embedder_if_available(settings) is None:
            pytest.skip("needs the default embedder")

    return enable_default_embedder


@pytest.fixture
def team(dsn, make_vault):
    return Team(dsn, make_vault)
