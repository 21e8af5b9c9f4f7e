"""What every part of a score has: a kind, under which it is stored, and a check."""

import pkgutil
from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np

from nearkin.arrays import Floats

_KINDS: dict[str, type["Part"]] = {}
_MODULES = list(pkgutil.iter_modules([str(Path(__file__).parent)], f"{__package__}."))


class Sizes(NamedTuple):
    users: int
    items: int


class BreachError(Exception):
    """What a plugin returned and should not have."""


class Part(ABC):
    """A frozen dataclass of arrays, numbers and other parts. A new kind is a new module here."""

    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            _KINDS[cls.kind] = cls

    @abstractmethod
    def checked(self, sizes: Sizes) -> Self:
        """With every array as contiguous float32. Raises `BreachError` for one that is unfit."""


def kinds() -> dict[str, type[Part]]:
    for module in _MODULES:
        import_module(module.name)
    return _KINDS


def checked_array(name: str, given: object, *shape: int | None) -> Floats:
    array = np.ascontiguousarray(given, np.float32)
    fits = array.ndim == len(shape) and all(
        wanted in (size, None) for size, wanted in zip(array.shape, shape, strict=True)
    )
    if not fits:
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise BreachError(f"{name} of shape {array.shape}, where ({wanted}) is needed")
    if not np.isfinite(array).all():
        raise BreachError(f"{name} with NaN or infinite values")
    return array
