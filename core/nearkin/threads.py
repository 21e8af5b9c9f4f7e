"""Limits the threads of the BLAS and OpenMP libraries that this process has loaded."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


def limit_threads(openmp: int | None = 1) -> AbstractContextManager[object]:
    """Limit OpenMP to so many threads, and BLAS to one, since its waiting threads burn CPU time.

    The limits hold at once. Used in a `with` statement, they are lifted at its end.
    """
    libraries = _loaded_libraries(len(sys.modules))
    limits: AbstractContextManager[object] = libraries.limit(limits={"blas": 1, "openmp": openmp})
    return limits


@lru_cache(maxsize=1)
def _loaded_libraries(imported_modules: int) -> ThreadpoolController:
    """The search reads the whole memory map, so it is repeated only after an import."""
    return ThreadpoolController()
