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

_MOST_HEADER_BYTES = 64 << 10


class Connections:
    """The HTTP port's open connections. At the limit, the longest idle one is closed for a new one.

    If none is idle, the new connection is closed.
    """

    def __init__(self, server: uvicorn.Server, listener: socket.socket) -> None:
        self._server = server
        self._listener = listener
        self._most = most_connections()
        self._open: set[asyncio.Task[None]] = set()
        # The connections that await a request, oldest first, each with the timer that closes it.
        self._idle: dict[_Connection, asyncio.TimerHandle] = {}

    async def accept(self) -> None:
        accepted, _ = await asyncio.get_running_loop().sock_accept(self._listener)
        if len(self._open) >= self._most:
            if not self._idle:
                accepted.close()
                return
            longest_idle = next(iter(self._idle))
            longest_idle.hang_up()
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
        self._unread_reply_timer: asyncio.TimerHandle | None = None
        self._header_bytes: int | None = None  # so far; None unless headers are arriving
        self._become_idle(SECONDS_TO_GREET)

    async def serve(self) -> None:
        with suppress(OSError):  # the TLS handshake failed
            await self.loop.connect_accepted_socket(lambda: self, self._socket, ssl=self.config.ssl)
            await self._lost.wait()
        self._stop_idling()

    def hang_up(self) -> None:
        """Shut down the socket itself, as there is no transport until the TLS handshake is over."""
        self._stop_idling()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._lost.set()

    def data_received(self, data: bytes) -> None:
        if self._header_bytes is not None:
            self._header_bytes += len(data)
        super().data_received(data)
        if (self._header_bytes or 0) > _MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are longer than {_MOST_HEADER_BYTES:,} bytes.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._header_bytes = 0

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        self._stop_idling()
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline:  # no request is queued, but a long reply may still be on its way
            self._become_idle(SECONDS_OF_SILENCE)
        super().on_response_complete()

    def pause_writing(self) -> None:
        """The client is not reading its reply. Drop the connection if that lasts."""
        super().pause_writing()
        self._unread_reply_timer = self.loop.call_later(SECONDS_OF_SILENCE, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._unread_reply_timer is not None:
            self._unread_reply_timer.cancel()

    def _become_idle(self, seconds: float) -> None:
        """Hang up unless a request's headers have arrived within `seconds`."""
        self._stop_idling()
        self._idle[self] = self.loop.call_later(seconds, self.hang_up)

    def _stop_idling(self) -> None:
        timer = self._idle.pop(self, None)
        if timer is not None:
            timer.cancel()
