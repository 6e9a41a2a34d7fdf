"""The timeline of conversations, and one conversation from end to end."""

from fastapi import APIRouter, Response

from reverie.importers.formats import TRANSCRIPT_FORMATS
from reverie.interfaces.web.pages.base import PAGE_SIZE, CurrentPage, Day, QueryCount, parse_scope_option

router = APIRouter()
MESSAGES_PER_PAGE = 200


@router.get("/conversations")
def list_conversations(
    page: CurrentPage, scope: str = "", client: str = "", file: str = "", until: Day = None, offset: QueryCount = 0
) -> Response:
    conversations = page.vault.list_conversations(
        parse_scope_option(scope),
        all_scopes=not scope,
        until=page.get_day_end(until),
        file=file.strip() or None,
        client=client or None,
        limit=PAGE_SIZE + 1,
        offset=offset,
    )
    return page.render_template(
        "conversations",
        conversations=conversations,
        filters={"scope": scope, "client": client, "file": file, "until": until},
        scopes=page.vault.scopes(),
        clients=sorted(TRANSCRIPT_FORMATS),
        offset=offset,
        length=PAGE_SIZE,
    )


@router.get("/conversations/{id}")
def show_conversation(page: CurrentPage, id: str) -> Response:
    """Show the part of the conversation that contains the message `id`."""
    transcript = page.vault.read_conversation(id)
    messages = transcript.messages
    index = next((index for index, message in enumerate(messages) if message.id == id), 0)
    start = index - index % MESSAGES_PER_PAGE
    return page.render_template(
        "conversation",
        transcript=transcript,
        start=start,
        stop=min(start + MESSAGES_PER_PAGE, len(messages)),
        quotes={
            anchor.record: anchor.quote for memory in transcript.memories for anchor in memory.anchors if anchor.quote
        },
    )
