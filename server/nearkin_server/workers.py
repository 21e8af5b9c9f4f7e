"""Runs a server until it is told to stop: in this process, or as workers that share a port.

A worker is one process with its own event loop and loaded models. With several, this process only
supervises them, and replaces any that dies.
"""

import asyncio
import gc
import logging
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from nearkin.errors import InputError, NearkinError
from nearkin.machine import use_one_heap
from nearkin.processes import follow_parent
from nearkin_server.logs import start_logging
from nearkin_server.monitoring.sharing import forget_worker, shared_metrics
from nearkin_server.processes import SPAWN
from nearkin_server.serving.write_stamp import WriteStamp
from nearkin_server.settings import Settings

_SECONDS_BETWEEN_POLLS = 0.2
_SECONDS_TO_END = 20.0  # for workers to stop; more than both ports give their calls
# Ranking one list releases the GIL some forty times. Beside a busy thread, it waits a whole switch
# interval to get it back each time, so the interval is shortened.
_GIL_SWITCH_INTERVAL = 0.0005  # seconds; Python's own is ten times that

_log = logging.getLogger(__name__)


class _Stop:
    """A stop flag for signal handlers to set.

    It is not a `threading.Event`: a handler could deadlock on a lock that its own thread holds.
    """

    is_asked = False

    def ask(self, *_: object) -> None:
        self.is_asked = True


def run_server(settings: Settings, ready: Callable[[Settings], object]) -> None:
    """Serve until SIGINT or SIGTERM. `ready` is told the settings, with the port as bound."""
    if settings.workers > 1 and sys.platform != "linux":
        raise InputError("--workers needs Linux, which spreads one port's connections over them.")
    start_logging()
    settings.access.check(settings.host, with_http=settings.http_port is not None)
    settings = with_free_ports(settings)
    stamp = WriteStamp()
    with _stop_on_signal() as stop:
        if settings.workers == 1:
            _work(settings, stamp, stop, lambda: ready(settings))
        else:
            with shared_metrics():
                _supervise(settings, stamp, stop, lambda: ready(settings))


def with_free_ports(settings: Settings) -> Settings:
    """The settings, with each port checked to be free, and with a free one in the place of 0."""
    port = free_port(settings.host, settings.port)
    if settings.http_port is None:
        return replace(settings, port=port)
    if settings.http_port == port:
        raise InputError(f"gRPC and HTTP cannot share port {port}. Choose another --http-port.")
    http_port = port
    while http_port == port:  # by chance, the system may pick the same one again
        http_port = free_port(settings.host, settings.http_port)
    return replace(settings, port=port, http_port=http_port)


def free_port(host: str, port: int) -> int:
    """Check that nothing listens on a port, not even another nearkin. For 0, pick a free port."""
    try:
        family = socket.getaddrinfo(host, port)[0][0]
        with socket.create_server((host, port), family=family) as probe:
            return int(probe.getsockname()[1])
    except (OSError, UnicodeError) as error:
        # Such as "[Errno 98] Address already in use (while attempting to bind on ...)".
        cause = str(error).partition(" (while")[0].rpartition("] ")[2]
        raise InputError(
            f"Cannot listen on port {port} of {host}: {cause}. Choose another port or host."
        ) from None


@contextmanager
def _stop_on_signal() -> Iterator[_Stop]:
    stop = _Stop()
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, stop.ask) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def _work(settings: Settings, stamp: WriteStamp, stop: _Stop, ready: Callable[[], object]) -> None:
    """Run one worker's event loop in this process, until it is asked to stop."""
    use_one_heap()
    from nearkin_server.server import running  # a supervisor has no need of these imports

    async def serve() -> None:
        sys.setswitchinterval(_GIL_SWITCH_INTERVAL)
        gc.collect()
        gc.freeze()  # so that no later collection has to walk the imported modules
        async with running(settings, stamp):
            await asyncio.to_thread(ready)
            while not stop.is_asked:
                await asyncio.sleep(_SECONDS_BETWEEN_POLLS)

    if sys.platform == "win32":
        asyncio.run(serve())
    else:
        import uvloop

        uvloop.run(serve())


def _supervise(
    settings: Settings, stamp: WriteStamp, stop: _Stop, ready: Callable[[], object]
) -> None:
    """Start the worker processes, and replace any that die, until asked to stop."""
    workers: list[BaseProcess] = []
    try:
        _start_missing(workers, settings, stamp, stop)
        if not stop.is_asked:
            ready()
        while not stop.is_asked:
            _remove_dead(workers)
            try:
                _start_missing(workers, settings, stamp, stop)
            except (NearkinError, OSError) as error:  # the others serve on, and it is tried again
                _log.error("A worker did not start. %s", error)
            time.sleep(_SECONDS_BETWEEN_POLLS)
    finally:
        _end(workers)


def _start_missing(
    workers: list[BaseProcess], settings: Settings, stamp: WriteStamp, stop: _Stop
) -> None:
    """Add workers until there are enough, all at once, and wait until they serve."""
    pipes = [SPAWN.Pipe(duplex=False) for _ in range(settings.workers - len(workers))]
    for _, sender in pipes:
        worker = SPAWN.Process(target=_worker, args=(settings, stamp, sender))
        worker.start()
        workers.append(worker)
        sender.close()
    for receiver, _ in pipes:
        _await_start(receiver, stop)


def _remove_dead(workers: list[BaseProcess]) -> None:
    for dead in [worker for worker in workers if not worker.is_alive()]:
        _log.error("A worker ended with status %s, so another starts.", dead.exitcode)
        workers.remove(dead)
        forget_worker(dead.pid)


def _end(workers: list[BaseProcess]) -> None:
    for worker in workers:
        worker.terminate()
    deadline = time.monotonic() + _SECONDS_TO_END
    for worker in workers:
        worker.join(max(deadline - time.monotonic(), 0))
        if worker.is_alive():
            _log.error("The worker %s did not stop, so it is killed.", worker.pid)
            worker.kill()
            worker.join()


def _await_start(receiver: Connection, stop: _Stop) -> None:
    """Wait until a new worker reports that it is serving. Raise its error if it failed."""
    with receiver:
        while not receiver.poll(_SECONDS_BETWEEN_POLLS):
            if stop.is_asked:
                return
        try:
            failure = receiver.recv()
        except EOFError:
            failure = NearkinError("A worker ended as it started. The lines above may say why.")
    if failure is not None:
        raise failure


def _worker(settings: Settings, stamp: WriteStamp, started: Connection) -> None:
    """The entry point of a worker process. It sends None on `started` once ready, or its error."""
    start_logging()
    with _stop_on_signal() as stop, suppress(BrokenPipeError):  # the supervisor is stopping
        follow_parent(stop.ask)
        try:
            _work(settings, stamp, stop, lambda: started.send(None))
        except NearkinError as error:
            started.send(error)
