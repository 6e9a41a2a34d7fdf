"""`reverie-hook CLIENT [--home DIRECTORY]`, with the event's JSON on stdin.

The exit code is always 0: clients treat 2 as a veto and discard the prompt. An argument parser exits with 2 on an
error, so none is used.
"""

import gc
import os
import sys

from reverie.interfaces.hooks.events import read_event, write_response
from reverie.lazy_import import make_lazy_getattr

TYPE_CHECKING = False  # importing typing would slow down the hook that runs before every tool call
if TYPE_CHECKING:
    from reverie.interfaces.hooks import error_log, handler, tool_call
else:
    __getattr__ = make_lazy_getattr(__name__)


def main() -> None:
    gc.disable()  # the process is short-lived, and a collection takes several milliseconds
    try:
        if os.environ.get("REVERIE_HOOKS") != "off":
            run_hook(sys.argv[1:])
    finally:
        os._exit(0)  # also after an exception; skipping the interpreter's shutdown saves time on every prompt


def run_hook(arguments: list[str]) -> None:
    """Handle the event on stdin. An error is logged and prints nothing, so a tool call then proceeds."""
    from reverie.interfaces import hooks

    source = "reverie-hook"
    try:
        event = read_event(arguments)
        source = f"{event.client.name} {event.name}"
        module = hooks.tool_call if event.kind in ("before_tool", "tool_failure") else hooks.handler
        write_response(event, module.handle_event(event))
    except Exception as error:
        hooks.error_log.log_error(source, error)
