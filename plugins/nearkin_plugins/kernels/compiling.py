"""How the kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile a function once, for the disk cache, to run without the GIL."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def vectorised(function: F) -> F:
    """A kernel whose sums the compiler may reorder, as it must to use vector instructions."""
    options: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
    return cast(F, numba.njit(fastmath=True, **options)(function))


def inlined(function: F) -> F:
    """Compile a function into each kernel that calls it. It may not make or return arrays.

    It counts no references: that takes an atomic instruction for each array and call.
    """
    options: dict[str, Any] = {"forceinline": True, "_nrt": False, "error_model": "numpy"}
    return cast(F, numba.njit(**options)(function))
