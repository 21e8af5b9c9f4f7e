"""Converts large messages in a thread, so that they do not hold up the event loop.

The conversions are those between JSON, protobuf messages and core's types.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from google.protobuf.message import Message

A = TypeVar("A", bound=Message | bytes)
R = TypeVar("R")

_SMALL = 8 << 10  # bytes; a message up to this size is converted on the event loop
_THREAD = ThreadPoolExecutor(1, "converting")  # more threads would only compete for the GIL


async def converted(convert: Callable[[A], R], message: A) -> R:
    """Return `convert(message)`: computed inline if the message is small, else in the thread."""
    size = message.ByteSize() if isinstance(message, Message) else len(message)
    if size <= _SMALL:
        return convert(message)
    return await asyncio.get_running_loop().run_in_executor(_THREAD, convert, message)
