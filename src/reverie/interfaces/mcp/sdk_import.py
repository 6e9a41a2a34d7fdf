"""Shortens the import of the MCP SDK, because Codex waits only one second for a server's tools.

Importing any part of the SDK loads its client and its HTTP transports, and builds the validators of every message type
of every protocol version. All of that is deferred to its first use, so nothing is missing if the SDK changes.
"""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec, module_from_spec
from typing import Any

from pydantic import BaseModel, TypeAdapter

# A stdio server needs submodules of the first, and no attribute of any.
_DEFERRED_PACKAGES = ("mcp", "httpx2")


@contextmanager
def defer_unused_sdk_parts() -> Iterator[None]:
    """Import the SDK inside this context, before any thread starts. It affects the whole process."""
    for name in _DEFERRED_PACKAGES:
        _defer_package(name)
    with ExitStack() as stack:
        gc.disable()
        stack.callback(gc.enable)
        stack.callback(gc.freeze)
        _override_attribute(stack, BaseModel, "model_config", BaseModel.model_config | {"defer_build": True})
        _override_attribute(stack, TypeAdapter, "_defer_build", True)
        if "uvicorn" not in sys.modules:  # the SSE transport imports it only if it is installed
            sys.modules["uvicorn"] = None  # type: ignore[assignment]
            stack.callback(sys.modules.pop, "uvicorn")
        yield


def _override_attribute(stack: ExitStack, owner: type, name: str, value: object) -> None:
    if name in vars(owner):
        stack.callback(setattr, owner, name, vars(owner)[name])
        setattr(owner, name, value)


def _defer_package(name: str) -> None:
    """Run the package's `__init__` at the first access to an attribute. `LazyLoader` runs it for a submodule too."""
    if name in sys.modules or not (spec := find_spec(name)) or not (loader := spec.loader):
        return
    package = sys.modules[name] = module_from_spec(spec)
    lock, pending_loaders = threading.RLock(), [loader]

    def load_attribute(attribute: str) -> Any:
        with lock:
            if pending_loaders:
                pending_loaders.pop().exec_module(package)
        if attribute in vars(package):
            return vars(package)[attribute]
        if (package_getattr := vars(package)["__getattr__"]) is not load_attribute:
            return package_getattr(attribute)
        raise AttributeError(f"module {name!r} has no attribute {attribute!r}")

    vars(package)["__getattr__"] = load_attribute
