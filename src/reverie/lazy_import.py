"""The one lazy-loading mechanism: a package imports a submodule on first attribute access (PEP 562).

A hook runs on every prompt, so it must load only the modules that it calls. Write `from reverie import audit` at the
top of a file and `audit.verification.verify_ledger(...)` at the call. Annotations are deferred, so they load nothing.
"""

import sys
from collections.abc import Callable
from types import ModuleType


def make_lazy_getattr(package_name: str) -> Callable[[str], ModuleType]:
    """Return a module-level `__getattr__` for the package `package_name`."""

    def import_submodule(name: str) -> ModuleType:
        module_name = f"{package_name}.{name}"
        try:
            __import__(module_name)
        except ModuleNotFoundError as error:
            if error.name != module_name:
                raise
            raise AttributeError(f"module {package_name!r} has no attribute {name!r}") from None
        return sys.modules[module_name]

    return import_submodule
