import reverie
from reverie import Actor, Settings, registry
from tests.support.governance import execute_sql, insert_message


def list_missing_check_names(assessment):
    return [line.partition(":")[0] for line in assessment.missing]


def test_assess_default_vault_reports_level_3(vault):
    insert_message(vault, "Hello")
    assessment = vault.assess()
    assert assessment.level == 3
    assert len(assessment.missing) == 4
    assert not any(signal.present for signal in assessment.signals)


def test_assess_with_level_setting_2_reports_level_2_and_signals(vault):
    agent = vault.acting_as(Actor("agent", "codex"))
    agent.retire(agent.remember("The port is 7001").memory.id)
    agent.request_erasure(insert_message(vault, "Hello"))
    registry.create_vault("tenant")
    with reverie.open(settings=Settings(level=2)) as level_2_vault:
        assessment = level_2_vault.assess()
    assert assessment.level == 2
    assert list_missing_check_names(assessment) == ["proof procedures"]
    assert all(signal.present for signal in assessment.signals)


def test_assess_tampered_vault_reports_level_2(vault):
    insert_message(vault, "Hello")
    execute_sql(vault.path, "UPDATE records SET text = 'Forged'")
    assessment = vault.assess()
    assert assessment.level == 2
    assert list_missing_check_names(assessment) == ["verified chain"]
