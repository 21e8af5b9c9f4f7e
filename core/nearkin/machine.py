"""The cores and memory that this process may use, and its allocator and thread settings.

The figures respect a container's limits (cgroups).
"""

import atexit
import ctypes
import gc
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nearkin.errors import InputError

_GIB = 1 << 30
_ARROW_POOL = "ARROW_DEFAULT_MEMORY_POOL"


class _MemoryFiles(NamedTuple):
    """Where a cgroup reports on memory: two files, and two keys of its `memory.stat`."""

    limit: str
    usage: str
    cached_key: str
    tmpfs_key: str


_CGROUP_V2 = _MemoryFiles("memory.max", "memory.current", "file", "shmem")
_CGROUP_V1 = _MemoryFiles(
    "memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache", "total_shmem"
)


def collect_rarely() -> None:
    """Collect garbage less often, and not at exit: scanning the libraries costs 1 s or more."""
    gc.set_threshold(5000, 10, 100)
    atexit.register(gc.freeze)


def use_one_heap() -> None:
    """Make Arrow use the C library's allocator, as NumPy does. Its own keeps much freed memory.

    Arrow reads the environment variable once, as it loads. A value that the user set is kept, and
    child processes do not inherit ours.
    """
    if _ARROW_POOL in os.environ:
        return
    os.environ[_ARROW_POOL] = "system"
    import pyarrow as pa

    pa.default_memory_pool()
    del os.environ[_ARROW_POOL]


def release_freed_memory() -> None:
    """Return to the operating system the freed memory that allocators keep after large work."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    c_library = ctypes.CDLL(None)
    if hasattr(c_library, "malloc_trim"):  # only glibc has it
        c_library.malloc_trim(0)


def let_idle_threads_sleep() -> None:
    """Make idle BLAS and OpenMP threads sleep soon, rather than spin.

    On a busy machine, a spinning thread takes the core from the thread that it waits for. Each
    library reads its variable once, as it loads. Values that the user set are kept.
    """
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # 2 ** this many cycles
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")  # GNU's OpenMP, in torch and FAISS
        os.environ.setdefault("KMP_BLOCKTIME", "0")  # LLVM's and Intel's, in milliseconds


def usable_cores(root: Path = Path("/")) -> int:
    """The number of cores that this process's CPU affinity and cgroup quotas allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = []
    for group in _control_groups("cpu", root):
        # A quota and its period: in one file for cgroup v2, and in two for v1.
        allowed = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        if allowed and allowed[0].isdecimal():
            quotas.append(math.ceil(int(allowed[0]) / int(allowed[1])))
    return min([cores or 1, *quotas])


def available_memory(root: Path = Path("/")) -> int:
    """The bytes still free on the machine and under each cgroup's limit, whichever is least.

    Cached files count as free, since the kernel gives them up, unless they are in tmpfs.
    """
    import psutil

    free = [psutil.virtual_memory().available]
    for group in _control_groups("memory", root):
        for files in _CGROUP_V2, _CGROUP_V1:
            limit = _words(group / files.limit)
            if limit and limit[0].isdecimal():  # and not `max`
                free.append(int(limit[0]) - _memory_in_use(group, files))
    return min(free)


def _memory_in_use(group: Path, files: _MemoryFiles) -> int:
    words = _words(group / "memory.stat")
    statistics = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    reclaimable = statistics.get(files.cached_key, 0) - statistics.get(files.tmpfs_key, 0)
    return int(_words(group / files.usage)[0]) - reclaimable


def require_memory(needed: float, work: str, remedy: str) -> None:
    """Refuse work that needs more bytes than are free, rather than be killed half way."""
    available = available_memory()
    if needed > available:
        raise InputError(
            f"{work} would need about {needed / _GIB:.1f} GiB of memory, and "
            f"{available / _GIB:.1f} GiB are free. {remedy}"
        )


def _control_groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's cgroup and of its ancestors, whose limits all apply."""
    for line in _words(root / "proc/self/cgroup", "\n"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            mount = root / "sys/fs/cgroup" / controllers
            yield from (mount / group for group in (own, *own.parents))


def _words(path: Path, separator: str | None = None) -> list[str]:
    try:
        return path.read_text().strip().split(separator)
    except OSError:
        return []
