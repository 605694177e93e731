"""Waiting in asyncio's loop. asyncio is imported only on use, since importing it is slow."""

import os
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


async def readable(fd: int) -> None:
    """Wait until a descriptor is readable."""
    import asyncio

    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(fd, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(fd)


async def poll_when_readable(poll: Callable[[], T | None], open_fd: Callable[[], int]) -> T:
    """Return the first result of `poll` that is not None. Cancelling this loses none."""
    import asyncio

    await asyncio.sleep(0)  # a busy stream must not starve other tasks
    while (found := poll()) is None:
        fd = open_fd()  # a new one, since a loop has only one reader for each descriptor
        try:
            await readable(fd)
        finally:
            os.close(fd)
    return found
