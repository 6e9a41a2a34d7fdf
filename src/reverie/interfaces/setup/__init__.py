"""Configuration of agent clients and of the system scheduler, with its diagnostics."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.interfaces.setup import (
        config_editor,
        config_files,
        doctor,
        gateways,
        hook_commands,
        hook_entries,
        installer,
        scheduler,
        yaml_editor,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
