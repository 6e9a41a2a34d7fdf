"""The entry points. Each translates between its protocol and the facade."""

from reverie.lazy_import import make_lazy_getattr

TYPE_CHECKING = False  # importing typing would slow down the hook that runs before every tool call
if TYPE_CHECKING:
    from reverie.interfaces import arguments, background, cli, clients, formatting, hooks, mcp, setup, timer, web
else:
    __getattr__ = make_lazy_getattr(__name__)
