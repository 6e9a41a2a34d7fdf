"""The context that is injected into an agent's prompt, within a token budget."""

from reverie.lazy_import import make_lazy_getattr

TYPE_CHECKING = False  # importing typing would slow down the hook that runs before every tool call
if TYPE_CHECKING:
    from reverie.context import (
        background,
        buffer,
        builder,
        command_prefixes,
        explanation,
        injections,
        markup,
        matcher,
        queries,
        quotations,
        request,
        sections,
        selection,
        shell,
        spool,
        trigger_files,
        triggers,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
