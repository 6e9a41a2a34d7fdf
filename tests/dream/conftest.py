import pytest

from reverie import config
from tests.support.dream import respond_with_first_turn, serve_scripted_model
from tests.support.models import embedder

__all__ = ["embedder"]


@pytest.fixture
def scripted_model(monkeypatch):
    """Configure a scripted server as the learner. Set `.respond`; `.prompts` lists the received prompts."""
    pytest.importorskip("pydantic_ai", reason="needs the llm extra")

    class ScriptedModel:
        respond = staticmethod(respond_with_first_turn)

    with serve_scripted_model(lambda prompt: ScriptedModel.respond(prompt)) as (url, ScriptedModel.prompts):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        config.save_settings(learner="openai-chat:scripted")
        yield ScriptedModel
