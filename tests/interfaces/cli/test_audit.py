from tests.support.governance import execute_sql, insert_message


def test_audit_commands_on_intact_vault_succeed(cli, vault):
    message_id = insert_message(vault, "Hello")
    assert "checkpoint.json" in cli("checkpoint", "checkpoint.json")
    cli("verify", "--checkpoint", "checkpoint.json", "--new")
    assert cli("verify", "--checkpoint", "checkpoint.json", "--new", "--json")["vouched"] == vault.log(1)[0].seq
    assert "recall" in cli("verify", "--isolation")
    assert "meets level 3" in cli("assess")
    assert message_id in cli("trace", message_id)


def test_verify_tampered_vault_prints_record_id_and_exits_1(cli, vault):
    message_id = insert_message(vault, "Hello")
    execute_sql(vault.path, "UPDATE records SET text = 'Goodbye'")
    assert message_id in cli("verify", code=1)
