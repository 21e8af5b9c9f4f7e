"""The ranks that `torchrun` starts, joined by torch.distributed."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearkin.machine import usable_cores
from nearkin.plugin.ranks import ALONE, Ranks

T = TypeVar("T")
N = TypeVar("N", bound=np.number)

SECONDS_OF_SILENCE = 60  # after which a rank counts as lost
_SECONDS_BETWEEN_BEATS = 0.25


@contextmanager
def joined() -> Iterator[Ranks]:
    """The ranks of this job: several under `torchrun`, and otherwise this process alone."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "LOCAL_RANK" not in os.environ:
        yield ALONE
        return
    cluster = Cluster()
    try:
        yield cluster
    finally:
        cluster.leave()


class Cluster(Ranks):
    """A rank may wait for hours while rank 0 reads or indexes, so a heartbeat finds lost ones."""

    def __init__(self) -> None:
        import torch
        from torch import distributed

        self._torch, self._gloo = torch, distributed
        distributed.init_process_group("gloo", timeout=timedelta(days=7))
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()
        self.local_rank = int(os.environ["LOCAL_RANK"])
        self.cores = max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1)
        self._beats = distributed.new_group(timeout=timedelta(seconds=SECONDS_OF_SILENCE))
        self._leaving = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def sum(self, array: NDArray[N]) -> NDArray[N]:
        array = np.ascontiguousarray(array)
        with self._watched():
            self._gloo.all_reduce(self._torch.from_numpy(array))
        return array

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        with self._watched():
            self._gloo.all_gather_object(values, value)
        return values

    def agreed(self, value: T) -> T:
        box = [value]
        with self._watched():
            self._gloo.broadcast_object_list(box, 0)
        return box[0]

    def send(self, value: object, rank: int) -> None:
        with self._watched():
            self._gloo.send_object_list([value], rank)

    def receive(self, rank: int) -> Any:
        box = [None]
        with self._watched():
            self._gloo.recv_object_list(box, rank)
        return box[0]

    def leave(self) -> None:
        """Ends the other ranks too."""
        self._leaving.set()
        self._heart.join()
        self._gloo.destroy_process_group()

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError:
            self._heart.join(SECONDS_OF_SILENCE)  # if a rank is gone, that ends the process
            raise

    def _beat(self) -> None:
        """The main thread may be anywhere, so this one ends the process. The store is safe."""
        leaving, is_lost = self._torch.zeros(1), False
        try:
            while not leaving.any():
                leaving[0] = self._leaving.wait(_SECONDS_BETWEEN_BEATS)
                self._gloo.all_reduce(leaving, group=self._beats)
        except RuntimeError:
            is_lost = True
        if self._leaving.is_set():
            return
        if is_lost or self.rank == 0:
            print(
                f"Error: Rank {self.rank} lost another rank, so the job stops. Run it again, and "
                "it resumes from its checkpoint.",
                file=sys.stderr,
                flush=True,
            )
            os._exit(1)
        os._exit(0)
