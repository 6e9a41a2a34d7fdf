import pytest

from tests.support.sync import Machine, connect_machines


@pytest.fixture
def make_machine(tmp_path):
    machines = []

    def create_machine(name):
        machines.append(Machine(tmp_path, name))
        return machines[-1]

    yield create_machine
    for machine in machines:
        machine.vault.close()


@pytest.fixture
def pair(make_machine):
    machines = make_machine("laptop"), make_machine("desktop")
    connect_machines(*machines)
    return machines
