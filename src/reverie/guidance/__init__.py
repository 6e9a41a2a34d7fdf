"""Approved rules and skills as files that agents load."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.guidance import generated_files, rules, skills
else:
    __getattr__ = make_lazy_getattr(__name__)
