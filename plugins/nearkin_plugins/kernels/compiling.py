"""Decorators that compile the plugins' hot loops (kernels) with numba, and cache them on disk."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile a function to run without the GIL, and cache the machine code on disk."""
    return _cached(function, fastmath=False)


def vectorised(function: F) -> F:
    """A kernel whose sums the compiler may reorder, as it must to use vector instructions."""
    return _cached(function, fastmath=True)


def inlined(function: F) -> F:
    """Compile a function into each kernel that calls it. It may not create or return arrays.

    Reference counting is off, since it costs an atomic instruction for each array and call.
    """
    options: dict[str, Any] = {"forceinline": True, "_nrt": False, "error_model": "numpy"}
    return cast(F, numba.njit(**options)(function))


def _cached(function: F, *, fastmath: bool) -> F:
    compiled: Any = numba.njit(nogil=True, fastmath=fastmath, error_model="numpy")(function)
    try:
        # What `cache=True` does, with another class.
        compiled._cache = _DiskCache(function)  # type: ignore[no-untyped-call]
    except RuntimeError:  # numba found no folder that it may write to
        _warn_of_no_cache()
    return cast(F, compiled)


class _DiskCache(FunctionCache):
    """A cache whose key also hashes the sources in this folder and in the kernel's own folder.

    numba checks only the kernel's own file for changes, though it compiles in code from other
    files. Its own cache would go stale when one of those files changes.
    """

    def _index_key(self, *arguments: Any) -> tuple[object, ...]:
        folders = Path(__file__).parent, Path(self._py_func.__code__.co_filename).parent
        key = super()._index_key(*arguments)  # type: ignore[no-untyped-call]
        return *key, *map(_digest, folders)

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)  # type: ignore[no-untyped-call]
        except OSError:  # a full disk
            _warn_of_no_cache()


@cache
def _digest(folder: Path) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py"))))).hexdigest()


@cache
def _warn_of_no_cache() -> None:
    logging.getLogger(__name__).warning(
        "Compiled kernels cannot be kept, so each run compiles them again. To keep them, set "
        "NUMBA_CACHE_DIR to a folder that can be written."
    )
