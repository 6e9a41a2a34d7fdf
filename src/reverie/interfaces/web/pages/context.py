"""The core blocks, and a preview of the context that a prompt gets."""

from fastapi import APIRouter, Response

from reverie import InvalidInput
from reverie.interfaces.web.pages.base import CurrentPage, FormFlag, FormText, parse_scope_option
from reverie.interfaces.web.translation import _
from reverie.memories.editing import MAX_BLOCK_CHARS, validate_block_length
from reverie.storage.memories import list_memories_by_id

router = APIRouter()


@router.get("/context")
def show_context(page: CurrentPage, prompt: str = "", scope: str = "") -> Response:
    vault, settings = page.vault, page.vault.settings
    built_context = vault.context(prompt.strip() or None, parse_scope_option(scope), record=False)
    local_memories = {
        memory.id: memory for memory in list_memories_by_id(vault.store, built_context.ids, anchors=False)
    }
    return page.render_template(
        "context",
        prompt=prompt,
        scope=scope,
        scopes=vault.scopes(),
        built_context=built_context,
        budget=settings.prompt_budget if prompt.strip() else settings.start_budget,
        included=list(filter(None, (local_memories.get(id) or vault.get(id) for id in built_context.ids))),
        blocks=vault.blocks(parse_scope_option(scope)),
        block_limit=MAX_BLOCK_CHARS,
    )


@router.post("/context/blocks")
def set_block(
    page: CurrentPage,
    name: FormText = "",
    text: FormText = "",
    scope: FormText = "",
    open: FormFlag = False,
    block: FormText = "",
) -> Response:
    """`block` is the id of the block that is being edited, and is empty for a new one."""
    block_scope, name = parse_scope_option(scope), name if block else name.strip()
    validate_block_length(text)
    for existing in page.vault.blocks(block_scope):
        if (existing.pinned, existing.scope) == (name, block_scope) and existing.id != block:
            raise InvalidInput(
                _("A core block is already named “%(name)s”. Edit that one, or choose another name.", name=name)
            )
    saved = page.vault.set_block(name, text, scope=block_scope, open=open)
    return page.redirect_with_notice(page.build_url("/context", scope=saved.scope), _("Core block saved."))
