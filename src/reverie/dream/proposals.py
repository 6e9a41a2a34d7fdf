"""The schema of a proposal, and the parsing of untrusted input into proposals."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from reverie.dream.types import Stage
from reverie.errors import InvalidInput
from reverie.types import Proposal

MAX_TEXT_CHARS = 4000
MAX_TARGETS = 8
MAX_ANCHORS = 12
MAX_REPEATS = 5000
_MAX_JSON_START_CANDIDATES = 50

_Items = Annotated[list[Annotated[str, Field(max_length=300)]], Field(max_length=20)]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Quote(_StrictModel):
    id: str = Field(max_length=100)
    quote: str = Field(max_length=MAX_TEXT_CHARS)

    @model_validator(mode="before")
    @classmethod
    def _convert_pair(cls, value: Any) -> Any:
        return dict(zip(("id", "quote"), value, strict=True)) if isinstance(value, list | tuple) else value


class ProposalModel(_StrictModel):
    model_config = ConfigDict(title="Form")  # the title is part of the schema that a model receives

    # `anchors` is first, so that a model derives the text from the quotes rather than the reverse.
    anchors: list[Quote] = Field([], max_length=MAX_ANCHORS)
    repeats: list[Annotated[str, Field(max_length=100)]] = Field([], max_length=MAX_REPEATS)
    op: Literal[
        "add", "upvote", "downvote", "edit", "merge", "supersede", "study", "drop", "annotate", "judge", "summarize"
    ] = "add"
    kind: Literal["rule", "preference", "opinion", "fact", "decision", "constraint", "lesson", "skill"] = "rule"
    text: str = Field("", max_length=MAX_TEXT_CHARS)
    confidence: float | None = Field(None, ge=0, le=1, strict=True)
    targets: list[Annotated[str, Field(max_length=100)]] = Field([], max_length=MAX_TARGETS)
    scope: str | None = None
    everywhere: bool = False
    when: str | None = Field(None, max_length=200)
    cues: list[Annotated[str, Field(max_length=60)]] = Field([], max_length=64)
    examples: _Items = []
    paths: _Items = []
    commands: _Items = []
    relation: Literal["same", "replaces", "contradicts", "unrelated"] | None = None
    entity: str | None = Field(None, max_length=200)


def build_response_schema(max_proposals: int, stage: Stage) -> dict[str, Any]:
    """Return the JSON schema of a model's response, which is stricter than what the guard accepts.

    A small model omits optional fields and generates until it is truncated. In addition, llama.cpp ignores a schema
    whose strings may be thousands of characters long.
    """
    proposal_schema = ProposalModel.model_json_schema()
    properties, quote_schema = proposal_schema["properties"], proposal_schema.pop("$defs")["Quote"]
    quote_schema["properties"]["quote"]["maxLength"] = 200
    properties["anchors"] = {"type": "array", "items": quote_schema, "minItems": 1, "maxItems": 3}
    properties["confidence"] = {"type": "number", "minimum": 0, "maximum": 1}
    properties["text"]["maxLength"] = 1000
    properties["cues"]["maxItems"], properties["repeats"]["maxItems"] = 12, 60
    del properties["scope"]
    if stage == "summaries":
        properties["op"]["enum"] = ["summarize"]
        proposal_schema["required"] = ["op", "targets", "anchors", "text"]
        proposal_schema["properties"] = {name: properties[name] for name in (*proposal_schema["required"], "entity")}
    elif stage == "second_pass":
        del properties["anchors"], properties["repeats"], properties["entity"]
        properties["op"]["enum"] = ["merge", "edit", "drop", "annotate", "judge"]
        proposal_schema["required"] = ["op", "targets"]
    else:
        del properties["relation"], properties["entity"]
        properties["op"]["enum"] = ["add", "upvote", "downvote", "edit", "merge", "supersede", "study"]
        proposal_schema["required"] = ["anchors", "op", "kind", "text", "confidence"]
    return {
        "title": "Submission",
        "type": "object",
        "properties": {"proposals": {"type": "array", "items": proposal_schema, "maxItems": max_proposals}},
        "required": ["proposals"],
    }


def parse_proposal(candidate: object) -> Proposal:
    """Return a new Proposal, or raise InvalidInput naming the first field with an invalid type or size."""
    if not isinstance(candidate, Proposal | Mapping):
        raise InvalidInput(
            f"A proposal must be an object with anchors, text and confidence, not {type(candidate).__name__}."
        )
    try:
        model = ProposalModel.model_validate(vars(candidate) if isinstance(candidate, Proposal) else dict(candidate))
    except ValidationError as error:
        first_error = error.errors()[0]
        field_path = ".".join(map(str, first_error["loc"]))
        raise InvalidInput(f"{field_path[:60]}: {first_error['msg']}.") from None
    anchors = [(anchor.id, anchor.quote) for anchor in model.anchors]
    return Proposal(**model.model_dump(exclude={"anchors", "text"}), anchors=anchors, text=model.text.strip())


def extract_json_object(response: str, required_key: str) -> dict[str, Any]:
    """Return the first JSON object with `required_key`, ignoring any surrounding reasoning, prose or code fence."""
    answer = re.sub(r"(?s)\A\s*<think>.*?</think>", "", response)
    for match in islice(re.finditer(r'\{\s*"', answer), _MAX_JSON_START_CANDIDATES):
        with suppress(ValueError, RecursionError):
            json_object, _ = json.JSONDecoder().raw_decode(answer, match.start())
            if required_key in json_object:
                return dict(json_object)
    raise InvalidInput(f'Expected a JSON object with the key "{required_key}".')


def extract_proposals(response: str) -> list[object]:
    """Return the proposals in `response` unvalidated, so that a malformed one does not invalidate the others."""
    proposals = extract_json_object(response, "proposals")["proposals"]
    if not isinstance(proposals, list):
        raise InvalidInput(f'"proposals" must be a list, not {type(proposals).__name__}.')
    return proposals
