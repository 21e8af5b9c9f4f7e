"""Keeps the reading and writing of a large message from holding up the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from google.protobuf.message import Message

A = TypeVar("A", bound=Message | bytes)
R = TypeVar("R")

_SMALL = 8 << 10  # bytes
_THREAD = ThreadPoolExecutor(1, "converting")  # more would only take more turns at the GIL


async def converted(convert: Callable[[A], R], message: A) -> R:
    if (message.ByteSize() if isinstance(message, Message) else len(message)) <= _SMALL:
        return convert(message)
    return await asyncio.get_running_loop().run_in_executor(_THREAD, convert, message)
