"""Shows a progress stage while numba compiles, which slows the first job after an install."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nearkin.plugin.run import Progress

STAGE = "compiling inner loops, once for this install"


@contextmanager
def announcing_compiles(progress: Progress) -> Iterator[None]:
    """Report every compilation in this process. Code loaded from the disk cache reports nothing."""
    from numba.core import event

    class Notice(event.Listener):
        def on_start(self, _: object) -> None:
            progress(STAGE)

        def on_end(self, _: object) -> None:
            """The job's next stage replaces the notice."""

    listening: Any = event.install_listener  # which has no type annotations
    with listening("numba:compile", Notice()):
        yield
