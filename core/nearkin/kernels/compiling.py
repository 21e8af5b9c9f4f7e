"""Compiles a kernel once for each set of dtypes, and keeps the machine code on disk.

numba is imported only when a kernel is first called, since many commands call none.
"""

import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Annotated, Any, TypeAlias, TypeVar, cast, get_origin

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

Out: TypeAlias = Annotated[T, "written"]  # marks an array that a kernel writes to

# Sums may be reordered, as vector instructions need. Infinities keep their meaning.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
_COMPILING = threading.Lock()
_unregistered_helpers: list[Callable[..., Any]] = []


def kernel(function: F) -> F:
    """Compile a function at its first call, to run without the GIL."""
    compiled: Any = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is not None:
            try:
                return compiled(*arguments)
            except TypeError:  # it has no code for these dtypes yet
                pass
        with _COMPILING:
            compiled = _compiled(function, _signature(function, arguments), compiled)
        return compiled(*arguments)

    return cast(F, call)


def inlined(function: F) -> F:
    """Mark a helper of the kernels. It must be in their file, and may not make or return arrays.

    numba's cache watches only a kernel's own file, so it would miss a change in another.
    """
    _unregistered_helpers.append(function)
    return function


def _dispatcher(function: Callable[..., Any]) -> Any:
    import numba.extending

    jitable: Any = numba.extending.register_jitable
    while _unregistered_helpers:
        jitable(_nrt=False, **_OPTIONS)(_unregistered_helpers.pop())  # it counts no references
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        dispatcher.enable_caching()
    return dispatcher


def _signature(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The numba types of the arguments, with every array not marked `Out` declared read-only.

    That admits both sorts. Otherwise numba would compile again for a read-only array, as a
    version's memory-mapped ones are.
    """
    import numba

    typeof: Any = numba.typeof
    parameters = inspect.signature(function).parameters.values()
    types = []
    for parameter, argument in zip(parameters, arguments, strict=True):
        found = typeof(argument)
        is_written = get_origin(parameter.annotation) is Annotated
        is_array = isinstance(found, numba.types.Array)
        types.append(found.copy(readonly=True) if is_array and not is_written else found)
    return tuple(types)


def _compiled(function: Callable[..., Any], signature: tuple[Any, ...], earlier: Any) -> Any:
    """A dispatcher with the code of the earlier one, and code for this signature.

    It is a new dispatcher, since other threads may be calling the earlier one. If that one were
    allowed to compile meanwhile, their calls would start to compile too.
    """
    dispatcher = _dispatcher(function)
    for code in earlier.overloads.values() if earlier else ():
        dispatcher.add_overload(code)
    with suppress(OSError):  # the code is ready, but a full disk cannot keep it
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher
