"""Clients, which make calls."""

from __future__ import annotations

import contextlib
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from typing import TYPE_CHECKING

from . import _native
from ._async import readable
from ._errors import ExhaustedError
from ._handle import Handle
from ._loans import as_loan
from ._native import Loan, Sample

if TYPE_CHECKING:
    from typing_extensions import Buffer

_POOL_POLL = 0.005  # seconds between an asyncio call's looks at a pool that is full


class Client(Handle):
    """Calls the servers of one key. A request is a buffer, which is copied, or a loan from `loan`."""

    def wait_server(self, timeout: float | None = None) -> None:
        """Wait until the key has a server."""
        _native.wait_server(self._id, timeout)

    def loan(self, size: int, timeout: float | None = None) -> Loan:
        """Borrow shared memory for a request."""
        return _native.client_borrow(self._id, size, timeout)

    def call(self, request: Buffer, timeout: float | None = None) -> Sample:
        """Return the reply. The timeout reaches the server too."""
        return _native.call(self._as_loan(request, timeout), timeout)

    def stream(self, request: Buffer, timeout: float | None = None) -> Iterator[Sample]:
        """Call when iteration starts, and yield each reply. The timeout covers all; stopping early cancels."""
        with Handle(_native.stream_open(self._as_loan(request, timeout), timeout), _native.stream_close) as stream:
            while (reply := _native.stream_recv(stream._id)) is not None:
                with reply:
                    yield reply

    async def call_async(self, request: Buffer, timeout: float | None = None) -> Sample:
        """Like `call`, without blocking the event loop. Cancelling this cancels the call."""
        with _start_call(await self._as_loan_async(request, timeout), timeout, streamed=False) as next_reply:
            return await next_reply()

    async def stream_async(self, request: Buffer, timeout: float | None = None) -> AsyncGenerator[Sample, None]:
        """Like `stream`, without blocking the event loop."""
        with (
            _start_call(await self._as_loan_async(request, timeout), timeout, streamed=True) as next_reply,
            contextlib.suppress(EOFError),
        ):
            while True:
                with await next_reply() as reply:
                    yield reply

    def _as_loan(self, request: Buffer, timeout: float | None) -> Loan:
        return as_loan(request, lambda size: self.loan(size, timeout))

    async def _as_loan_async(self, request: Buffer, timeout: float | None) -> Loan:
        """Like `_as_loan`, but poll for room in the pool. Only the last try counts as a refused loan."""
        import asyncio

        now = asyncio.get_running_loop().time
        began = now()
        while timeout is None or now() - began < timeout:
            with contextlib.suppress(ExhaustedError):
                return as_loan(request, lambda size: _native.client_borrow(self._id, size, 0, retrying=True))
            await asyncio.sleep(_POOL_POLL)
        return self._as_loan(request, 0)


@contextlib.contextmanager
def _start_call(request: Loan, timeout: float | None, *, streamed: bool) -> Iterator[Callable[[], Awaitable[Sample]]]:
    """Start a call, and give a function that awaits its next reply or raises EOFError."""
    fd = os.eventfd(0)
    try:
        with Handle(_native.stream_start(request, timeout, fd, streamed), _native.stream_close) as stream:

            async def next_reply() -> Sample:
                while (reply := _native.stream_try_recv(stream._id)) is None:
                    await readable(fd)
                    os.eventfd_read(fd)
                return reply

            yield next_reply
    finally:
        os.close(fd)
