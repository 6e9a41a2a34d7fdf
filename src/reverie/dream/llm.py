"""Language models as learners: the person's agent client in a subprocess, or a provider through pydantic-ai."""

import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reverie import config, dream
from reverie.dream.backlog import get_learner_type
from reverie.dream.types import Completion, LanguageModel, LearnerError, LearnerOutput, PreparedBrief
from reverie.errors import InvalidInput
from reverie.text.token_count import count_tokens

TIMEOUT_SECONDS = 600.0
_MAX_ERROR_DETAIL_CHARS = 200
_INVALID_REQUEST_STATUSES = (400, 422)

# These disable the client's tools, hooks and transcript.
_CLAUDE_ARGUMENTS = [
    *("-p", "--no-session-persistence", "--safe-mode", "--tools", "", "--max-turns", "1", "--output-format", "json"),
    *("--system-prompt", "Answer with JSON only."),  # the default system prompt is longer than many briefs
]
_CODEX_ARGUMENTS = [
    *("exec", "--ephemeral", "--ignore-user-config", "--skip-git-repo-check", "--sandbox", "read-only"),
    *("-c", "features.hooks=false", "-c", "features.shell_tool=false", "-c", "features.unified_exec=false"),
    *("-c", "features.apps=false", "-c", "features.plugins=false", "-c", "web_search=disabled"),
]
_CLAUDE_USAGE_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


def create_language_model(learner_name: str) -> LanguageModel | None:
    """Return None for "local", which has no model, and for "agent", which calls Reverie instead of being called."""
    config.validate_learner_name(learner_name)
    if get_learner_type(learner_name) == "local":
        return None
    if learner_name == "claude":
        return ClaudeCliModel()
    if learner_name == "codex":
        return CodexCliModel()
    return ProviderModel(learner_name)


def request_proposals(model: LanguageModel, prepared: PreparedBrief, max_response_tokens: int) -> LearnerOutput:
    brief = prepared.brief
    schema = dream.proposals.build_response_schema(brief.most, prepared.stage)
    completion = model.complete_prompt(brief.text, schema, max_response_tokens)
    token_count = completion.token_count or brief.tokens + count_tokens(completion.text)
    try:
        return LearnerOutput(dream.proposals.extract_proposals(completion.text), token_count)
    except InvalidInput as error:
        raise LearnerError(f"The learner's answer was malformed: {error}", token_count) from None


@dataclass
class ClaudeCliModel:
    timeout_seconds: float = TIMEOUT_SECONDS

    def complete_prompt(self, prompt: str, schema: dict[str, Any], max_tokens: int) -> Completion:
        environment = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(max_tokens)}
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            output = _run_client("claude", _CLAUDE_ARGUMENTS, prompt, directory, self.timeout_seconds, environment)
        try:
            response = json.loads(output)
            if response.get("is_error"):
                raise LearnerError(f"claude reported an error: {str(response.get('result'))[:_MAX_ERROR_DETAIL_CHARS]}")
            usage = response.get("usage", {})
            return Completion(str(response["result"]), sum(usage.get(name) or 0 for name in _CLAUDE_USAGE_FIELDS))
        except ValueError, KeyError, AttributeError, TypeError:
            raise LearnerError("claude did not answer in its JSON format.") from None


@dataclass
class CodexCliModel:
    timeout_seconds: float = TIMEOUT_SECONDS

    def complete_prompt(self, prompt: str, schema: dict[str, Any], max_tokens: int) -> Completion:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            reply_path = Path(directory) / "reply.txt"
            reply_path.touch()
            arguments = [*_CODEX_ARGUMENTS, "-o", str(reply_path), "-"]
            _run_client("codex", arguments, prompt, directory, self.timeout_seconds, {})
            return Completion(reply_path.read_text(encoding="utf-8", errors="replace"))


@dataclass
class ProviderModel:
    name: str  # "provider:model"
    timeout_seconds: float = TIMEOUT_SECONDS

    def complete_prompt(self, prompt: str, schema: dict[str, Any], max_tokens: int) -> Completion:
        """Send one request, since a retry would spend tokens outside the budget.

        Only a request that the server refuses as invalid, which costs nothing, is repeated without `schema`.
        """
        try:
            from pydantic_ai.exceptions import AgentRunError, ModelHTTPError, UserError
        except ImportError:
            raise LearnerError(
                "This learner needs pydantic-ai; install Reverie with its `llm` extra.", token_count=0
            ) from None
        try:
            try:
                return self._send_request(prompt, schema, max_tokens)
            except ModelHTTPError as error:
                if error.status_code not in _INVALID_REQUEST_STATUSES:
                    raise
            return self._send_request(prompt, None, max_tokens)
        except (UserError, ImportError) as error:
            raise LearnerError(f"{self.name} can't be used: {error}", token_count=0) from None
        except AgentRunError as error:
            detail = " ".join(str(error).split())[:_MAX_ERROR_DETAIL_CHARS]
            raise LearnerError(f"{self.name} failed ({type(error).__name__}): {detail}") from None

    def _send_request(self, prompt: str, schema: dict[str, Any] | None, max_tokens: int) -> Completion:
        """Return the unvalidated text, so that the guard refuses a malformed proposal and keeps the others."""
        from pydantic_ai import ModelRequest, direct, models, output

        model, parameters = models.infer_model(self.name), models.ModelRequestParameters()
        if schema and model.profile.get("supports_json_schema_output"):
            output_object = output.OutputObjectDefinition(schema, name=schema.get("title"), strict=False)
            parameters = models.ModelRequestParameters(output_mode="native", output_object=output_object)
        with ThreadPoolExecutor(1) as executor:  # the calling thread may be running an event loop
            response = executor.submit(
                direct.model_request_sync,
                model,
                [ModelRequest.user_text_prompt(prompt)],
                model_settings={"max_tokens": max_tokens, "max_retries": 0, "request_timeout": self.timeout_seconds},
                model_request_parameters=parameters,
            ).result()
        return Completion(response.text or "", response.usage.total_tokens)


def _run_client(
    program_name: str,
    arguments: list[str],
    prompt: str,
    working_directory: str,
    timeout_seconds: float,
    extra_environment: dict[str, str],
) -> str:
    """Return the client's stdout. `working_directory` is temporary, so that it loads no project's instructions."""
    executable = shutil.which(program_name)
    if executable is None:
        raise LearnerError(f"{program_name} is not on the PATH; install it, or choose another learner.", token_count=0)
    try:
        process = subprocess.run(
            [executable, *arguments],
            input=prompt,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            cwd=working_directory,
            env=os.environ | extra_environment | {"REVERIE_HOOKS": "off"},
            timeout=timeout_seconds,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # on Windows, the timer has no console to share
        )
    except subprocess.TimeoutExpired:
        raise LearnerError(f"{program_name} did not answer within {timeout_seconds:g} s.") from None
    except OSError as error:
        raise LearnerError(f"{program_name} could not be started: {error}", token_count=0) from None
    if process.returncode:
        detail = " ".join((process.stderr or process.stdout).split())[-_MAX_ERROR_DETAIL_CHARS:]
        raise LearnerError(f"{program_name} ended with status {process.returncode}: {detail}")
    return process.stdout
