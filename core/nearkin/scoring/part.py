"""`Part`, the base class of a model's stored components, and the checks of plugins' arrays.

Each subclass registers a `kind`, the name under which it is saved and loaded.
"""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np

from nearkin.arrays import Floats

_KINDS: dict[str, type["Part"]] = {}
_PACKAGES = "scoring", "features"  # each of their modules may declare a kind


class Sizes(NamedTuple):
    users: int
    items: int


class ContractError(Exception):
    """A plugin returned something invalid. The message says what, as a noun phrase."""


class Part:
    """A frozen dataclass of arrays, numbers and other parts. It is stored under its kind."""

    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "kind" not in vars(cls):
            return
        holder = _KINDS.get(cls.kind, cls)
        if holder.__qualname__ != cls.__qualname__:  # by name, since a module may be loaded twice
            raise TypeError(f"{holder.__name__} has the kind {cls.kind!r} already. Choose another.")
        _KINDS[cls.kind] = cls

    def checked(self, sizes: Sizes) -> Self:
        """A copy with every array as contiguous float32. `ContractError` if one is invalid.

        Only a part that a plugin may return needs a check.
        """
        return self


def kinds() -> dict[str, type[Part]]:
    """The class of each kind that a version may hold."""
    _import_all_kinds()
    return _KINDS


@cache
def _import_all_kinds() -> None:
    for package in _PACKAGES:
        folder = Path(__file__).parents[1] / package
        for module in pkgutil.iter_modules([str(folder)], f"nearkin.{package}."):
            import_module(module.name)


def checked_array(name: str, given: object, *shape: int | None) -> Floats:
    """The array as contiguous float32, if finite and of `shape`, where None is any size."""
    array = np.ascontiguousarray(given, np.float32)
    if not _has_shape(array, shape):
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise ContractError(f"{name} of shape {array.shape}, where ({wanted}) is needed")
    if not np.isfinite(array).all():
        raise ContractError(f"{name} with NaN or infinite values")
    return array


def _has_shape(array: Floats, shape: tuple[int | None, ...]) -> bool:
    if array.ndim != len(shape):
        return False
    return all(wanted in (size, None) for size, wanted in zip(array.shape, shape, strict=True))
