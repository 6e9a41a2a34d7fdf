import json
from datetime import timedelta

from benchmarks.dream_factories import START_TIME, add_message


def test_reflect_unretrieved_citation_discards_answer(vault, scripted_model):
    first = vault.remember("The deploy failed on Monday for lack of disk").memory
    second = vault.remember("The deploy failed on Friday when the disk filled up").memory
    unrelated = vault.remember("Ana likes tea").memory

    def reflect_with_citations(*cites):
        scripted_model.respond = lambda _: json.dumps({"answer": "Deploys fail when disks fill.", "cites": cites})
        return vault.reflect("why did the deploy fail?", propose=True)

    assert reflect_with_citations(first.id, unrelated.id).answer is None
    assert vault.pending() == []
    result = reflect_with_citations(first.id, second.id)
    assert result.cited == [first.id, second.id]
    assert result.proposed.status == "pending"
    assert result.proposed.id in vault.forget(first.id).erased


def test_reflect_without_model_groups_evidence_in_time_order(vault):
    for day in 3, 1:
        add_message(vault, f"the deploy failed again on day {day}", time=START_TIME + timedelta(days=day))
    vault.remember("A deploy failed for lack of disk", scope="shop")
    result = vault.reflect("deploy failed", scope="shop")
    assert result.answer is None
    assert list(result.groups) == ["fact", "said"]
    assert [hit.text[-1] for hit in result.groups["said"]] == ["1", "3"]


def test_summarize_entity_after_forget_omits_erased_record(vault, scripted_model):
    kept = vault.remember("Tallybook exports invoices nightly").memory
    erased = vault.remember("Tallybook was written by Quillmarsh").memory
    prompts = []

    def respond(request):
        prompts.append(str(request))
        return json.dumps({"answer": "An invoice exporter.", "cites": [kept.id]})

    scripted_model.respond = respond
    assert vault.summarize_entity("Tallybook").answer == "An invoice exporter."
    vault.forget(erased.id)
    vault.summarize_entity("Tallybook")
    assert ["Quillmarsh" in prompt for prompt in prompts] == [True, False]
