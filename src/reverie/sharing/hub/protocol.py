"""The hub's wire format and signatures. The field names of these dataclasses are part of the format.

Each writer has one stream per scope: a hash chain of signed, consecutively numbered batches. A batch lists the digests
of its rows and contains none of their text, so the chain still verifies after a row is erased.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

from pydantic import AwareDatetime, Field, TypeAdapter, ValidationError, with_config

from reverie import signing
from reverie.sharing.hub.ontology import ConflictType, Fact
from reverie.storage.ledger import encode_compact_json
from reverie.storage.mirror import RowType, SignedBatch, Stream
from reverie.storage.validation import MAX_MEMORY_CHARS, MAX_NAME_CHARS
from reverie.types import Kind

HUB_FORMAT = 1
WITHDRAWN, ERASED = TOMBSTONES = "withdrawn", "erased"  # batch entries that replace the digest of a deleted row
MIN_TIMESTAMP, MAX_TIMESTAMP = datetime(2, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)

Timestamp = Annotated[AwareDatetime, Field(ge=MIN_TIMESTAMP, le=MAX_TIMESTAMP)]
ShortText = Annotated[str, Field(max_length=MAX_NAME_CHARS)]
LongText = Annotated[str, Field(max_length=MAX_MEMORY_CHARS)]

type StreamHeads = dict[tuple[str, str], Stream]  # by writer and scope


@dataclass
class Batch:
    hub: str
    writer: str
    scope: str
    seq: int
    previous: str  # the digest of the previous batch
    model: int  # the latest ontology version that the writer had
    entries: dict[
        Annotated[str, Field(pattern=r"^[\w-]{1,64}$")],
        Annotated[str, Field(pattern=r"^([0-9a-f]{64}|withdrawn|erased)$")],
    ]


@with_config(extra="forbid")
class ClaimDetail(TypedDict, total=False):
    """The keys of `PUBLISHED_DETAIL_KEYS`, in that order, on which `Claim.text_digest` depends."""

    when: LongText | list[LongText]
    steps: LongText | list[LongText]
    paths: list[ShortText]
    commands: list[ShortText]
    about_replies: bool


@dataclass
class Claim:
    """A published memory, confirmed by the person in the writer's vault."""

    salt: str
    text: Annotated[LongText, Field(pattern=r"[^\s\x1c-\x1f]")]
    kind: Kind
    confirmed: Literal[True]
    confidence: Annotated[float, Field(ge=0, le=1)]
    observed_at: Timestamp
    valid_from: Timestamp
    valid_to: Timestamp | None = None
    recorded_at: Timestamp | None = None  # by the writer's clock
    superseded: bool = False
    disputed: bool = False  # within the writer's vault
    key: ShortText | None = None
    cues: ShortText = ""
    detail: ClaimDetail = field(default_factory=ClaimDetail)
    fact: Fact | None = None

    @property
    def text_digest(self) -> str:
        """Identifies the content, not its confidence or dates. It reveals nothing once the salt is erased."""
        content = [self.salt, self.text, self.detail, self.fact and vars(self.fact)]
        return compute_digest(encode_compact_json(content))[:32]


@dataclass
class Ruling:
    """A conflict between two writers, and its resolution. It expires when the text of either side changes."""

    salt: str
    sides: Annotated[dict[str, str], Field(min_length=2, max_length=2)]  # the text digest of each ref
    conflict: ConflictType
    model: int
    keep: str | None  # a side's ref, "both", or None while the steward's decision is pending
    by: Literal["precedence", "steward"] | None
    grounds: str
    at: Timestamp


@dataclass
class Access:
    """The access control list of a scope. The steward is implicit."""

    readers: list[str] = field(default_factory=list)
    writers: list[str] = field(default_factory=list)
    revoked: dict[str, int] = field(default_factory=dict)  # each former member's last valid batch number
    erased: list[str] = field(default_factory=list)  # members whose rows must all be erased


@dataclass
class InvitationKey:
    ticket: str  # the invitation's public key


@dataclass
class OntologySource:
    toml: str


class Confirmation(NamedTuple):
    """A reader's signed statement that it has applied the erasures of a stream, up to batch `seq`."""

    reader: str
    writer: str
    scope: str
    seq: int
    signature: str


class BatchEntry(NamedTuple):
    seq: int  # of the batch
    digest: str  # of the row's payload, or a tombstone


class BrokenChainError(Exception):
    pass


DOCUMENT_TYPES: dict[RowType, type[Any]] = {
    "memory": Claim,
    "ruling": Ruling,
    "access": Access,
    "member": InvitationKey,
    "model": OntologySource,
}

_get_type_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def serialize_document(document: object) -> str:
    return _get_type_adapter(document.__class__).dump_json(document, exclude_defaults=True).decode()


def parse_document[Document](document_type: type[Document], payload: str | bytes | None) -> Document | None:
    """Return None if `payload` is empty or is not a valid `document_type`."""
    if not payload:
        return None
    try:
        document: Document = _get_type_adapter(document_type).validate_json(payload, strict=True)
    except ValidationError:
        return None
    return document


def generate_salt() -> str:
    return os.urandom(16).hex()


def compute_digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def build_signing_input(purpose: str, *parts: str | int) -> bytes:
    """Return the bytes to sign. `purpose` provides domain separation between kinds of signature."""
    return encode_compact_json(["reverie-hub-1", purpose, *parts]).encode()


def get_head(heads: StreamHeads, stream: Stream) -> Stream:
    """Return the head of `stream` in `heads`, or an empty stream if it has none."""
    return heads.get((stream.writer, stream.scope)) or Stream(stream.writer, stream.scope)


def verify_batches(hub_id: str, start: Stream, public_key: str, batches: Iterable[SignedBatch]) -> Iterator[Batch]:
    """Yield the batches that extend `start`, and raise `BrokenChainError` at the first that does not."""
    previous_digest = start.hash
    for seq, signed_batch in enumerate(batches, start.seq + 1):
        digest = compute_digest(signed_batch.body)
        if not signing.is_valid_signature(public_key, build_signing_input("batch", digest), signed_batch.signature):
            raise BrokenChainError(f"batch {seq} has an invalid signature")
        batch = parse_document(Batch, signed_batch.body)
        header = batch and (batch.hub, batch.writer, batch.scope, batch.seq, signed_batch.seq, batch.previous)
        if batch is None or header != (hub_id, start.writer, start.scope, seq, seq, previous_digest):
            raise BrokenChainError(f"batch {seq} is missing, or does not extend the previous batch")
        previous_digest = digest
        yield batch
