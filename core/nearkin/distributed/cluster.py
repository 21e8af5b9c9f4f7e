"""The processes of a distributed training, started by `torchrun` and linked by torch's Gloo.

Each process is a "rank". `Cluster` gives them the collective operations of `nearkin.ranks.Ranks`,
and ends them all when one fails or is lost.
"""

import json
import os
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearkin.distributed.wire import Buffers, packed, unpacked
from nearkin.errors import InputError, NearkinError
from nearkin.machine import usable_cores
from nearkin.ranks import ALONE, Ranks

T = TypeVar("T")
N = TypeVar("N", bound=np.number)

SECONDS_OF_SILENCE = 60  # after which a rank counts as lost
_SECONDS_BETWEEN_BEATS = 0.25
_LOST = (
    "Rank {} lost another rank, so the job stops. Run it again, and it resumes from its checkpoint."
)


@contextmanager
def joined() -> Iterator[Ranks]:
    """The ranks of this job: several under `torchrun`, and otherwise this process alone.

    Only rank 0 leaves the block. The others exit when it does, and it reports their errors.
    """
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "LOCAL_RANK" not in os.environ:
        yield ALONE
        return
    cluster = Cluster()
    try:
        yield cluster
        if cluster.rank:
            threading.Event().wait()
    except (NearkinError, OSError) as error:
        if cluster.rank:
            cluster.leave(2 if isinstance(error, InputError) else 1, str(error))
            os._exit(0)  # a failure status could make `torchrun` end rank 0 before it reports
        raise
    finally:
        cluster.leave()


class Cluster(Ranks):
    """`Ranks` over torch.distributed, with a heartbeat thread that detects lost ranks.

    A short timeout would not do: a rank may wait for hours while another reads or indexes.
    """

    def __init__(self) -> None:
        import torch
        from torch import distributed

        warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # only sent
        self._torch = torch
        self._gloo: Any = distributed
        distributed.init_process_group("gloo", timeout=timedelta(days=7))
        self.rank = distributed.get_rank()
        self.size = distributed.get_world_size()
        self.local_rank = int(os.environ["LOCAL_RANK"])
        self.cores = max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1)
        self._beats = distributed.new_group(timeout=timedelta(seconds=SECONDS_OF_SILENCE))
        self._leaving = threading.Event()
        self._failure: tuple[int, str] | None = None  # an exit status, and the error
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def sum(self, array: NDArray[N]) -> NDArray[N]:
        array = np.ascontiguousarray(array)
        with self._watched():
            self._gloo.all_reduce(self._torch.from_numpy(array))
        return array

    def exchange(self, values: Sequence[T]) -> list[T]:
        with self._watched():
            return self._exchange(values, None)

    def leave(self, status: int = 0, error: str = "") -> None:
        """Leave the cluster, which ends the other ranks too. Rank 0 reports any `error`."""
        self._failure = (status, f"Rank {self.rank}: {error}") if status else None
        self._leaving.set()
        self._heart.join()
        self._gloo.destroy_process_group()

    def _exchange(self, values: Sequence[T], group: Any) -> list[T]:
        received = list(values)
        for step in range(1, self.size):
            target = (self.rank + step) % self.size
            source = (self.rank - step) % self.size
            buffers: Buffers = []
            text = json.dumps([packed(values[target], buffers), list(map(len, buffers))]).encode()
            parts = np.array([len(text)]), np.frombuffer(text, np.uint8), *filter(len, buffers)
            sent = [self._gloo.isend(self._torch.from_numpy(part), target, group) for part in parts]
            length = self._receive(8, source, group).view(np.int64)[0]
            message, lengths = json.loads(self._receive(length, source, group).tobytes())
            buffers = [self._receive(length, source, group) for length in lengths]
            received[source] = unpacked(message, buffers)
            for part in sent:
                part.wait()
        return received

    def _receive(self, length: int, source: int, group: Any) -> NDArray[np.uint8]:
        buffer = np.empty(length, np.uint8)
        if length:
            self._gloo.recv(self._torch.from_numpy(buffer), source, group)
        return buffer

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError:
            self._heart.join(SECONDS_OF_SILENCE)  # if a rank is gone, that ends the process
            raise

    def _beat(self) -> None:
        """The heartbeat thread. It exits the process when another rank leaves or is lost.

        The main thread may be anywhere, so it cannot do that itself. An abrupt exit is safe for the
        store.
        """
        leaving = self._torch.zeros(1)
        failure = (1, _LOST.format(self.rank))
        try:
            while not leaving.any():
                leaving[0] = self._leaving.wait(_SECONDS_BETWEEN_BEATS)
                self._gloo.all_reduce(leaving, group=self._beats)
            failures = self._exchange([self._failure] * self.size, self._beats)
            failure = (0, "") if self.rank else next(filter(None, failures), failure)
        except RuntimeError:
            pass
        if not self._leaving.is_set():
            if failure[0]:
                print(f"Error: {failure[1]}", file=sys.stderr, flush=True)
            os._exit(failure[0])
