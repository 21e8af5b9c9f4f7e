"""Accepts HTTP connections within limits. uvicorn would keep any number, for ever."""

import asyncio
import socket
from contextlib import suppress

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from nearkin_server.access.connections import (
    SECONDS_OF_SILENCE,
    SECONDS_TO_GREET,
    most_connections,
)

_LARGEST_HEAD = 64 << 10


class Connections:
    """The HTTP port's open connections. At the limit, the longest idle one is closed for a new one.

    If none is idle, the new connection is closed.
    """

    def __init__(self, server: uvicorn.Server, listener: socket.socket) -> None:
        self._server = server
        self._listener = listener
        self._most = most_connections()
        self._open: set[asyncio.Task[None]] = set()
        self._idle: dict[_Connection, asyncio.TimerHandle] = {}  # oldest first

    async def accept(self) -> None:
        accepted, _ = await asyncio.get_running_loop().sock_accept(self._listener)
        if len(self._open) >= self._most:
            if not self._idle:
                accepted.close()
                return
            next(iter(self._idle)).hang_up()
        task = asyncio.create_task(_Connection(self._server, accepted, self._idle).serve())
        self._open.add(task)
        task.add_done_callback(self._open.discard)

    def close(self) -> None:
        for connection in list(self._idle):
            connection.hang_up()


class _Connection(HttpToolsProtocol):
    """uvicorn's HTTP protocol, with limits on header size, idle time and unread replies."""

    def __init__(
        self,
        server: uvicorn.Server,
        accepted: socket.socket,
        idle: dict["_Connection", asyncio.TimerHandle],
    ) -> None:
        super().__init__(server.config, server.server_state, {})
        self._socket = accepted
        self._idle = idle
        self._lost = asyncio.Event()
        self._unread: asyncio.TimerHandle | None = None
        self._head: int | None = None  # bytes received so far, while the headers are arriving
        self._await_request(SECONDS_TO_GREET)

    async def serve(self) -> None:
        with suppress(OSError):  # the TLS handshake failed
            await self.loop.connect_accepted_socket(lambda: self, self._socket, ssl=self.config.ssl)
            await self._lost.wait()
        self._stop_waiting()

    def hang_up(self) -> None:
        """Shut down the socket itself, as there is no transport until the TLS handshake is over."""
        self._stop_waiting()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._lost.set()

    def data_received(self, data: bytes) -> None:
        if self._head is not None:
            self._head += len(data)
        super().data_received(data)
        if (self._head or 0) > _LARGEST_HEAD and not self.transport.is_closing():
            self.send_400_response(f"The headers are longer than {_LARGEST_HEAD:,} bytes.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head = 0

    def on_headers_complete(self) -> None:
        self._head = None
        self._stop_waiting()
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline:  # a long reply may still be on its way
            self._await_request(SECONDS_OF_SILENCE)
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread = self.loop.call_later(SECONDS_OF_SILENCE, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._unread is not None:
            self._unread.cancel()

    def _await_request(self, seconds: float) -> None:
        self._stop_waiting()
        self._idle[self] = self.loop.call_later(seconds, self.hang_up)

    def _stop_waiting(self) -> None:
        if (timer := self._idle.pop(self, None)) is not None:
            timer.cancel()
