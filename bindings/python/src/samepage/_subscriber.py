"""Subscribers, and the ways to wait on them."""

import os
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager
from typing import Generic, NamedTuple, TypeVar

from . import _native
from ._async import poll_when_readable
from ._errors import Cause, ClosedError, DisconnectedError, EndError, from_end
from ._handle import Handle
from ._native import Sample


class SubscriberStats(NamedTuple):
    """A subscriber's counts. `received`, `missed` and `waiting` add up to what has been published to it."""

    received: int
    missed: int
    waiting: int
    held: int
    publishers: int


S = TypeVar("S", bound=AbstractContextManager[object])


class BaseSubscriber(Handle, Generic[S]):
    """What subscribers to bytes and to tensors have in common."""

    def __init__(self, handle: int, session: Handle, receive: Callable[[int, float | None], S | None]) -> None:
        super().__init__(handle, _native.subscriber_close, session)
        self._receive = receive
        self._fd: int | None = None
        self._closed_early: EndError | None = None  # the first publisher that closed without an end

    def recv(self, timeout: float | None = None) -> S:
        """Return the next sample, or raise TimeoutError."""
        sample = self._receive(self._id, timeout)
        if sample is None:
            raise TimeoutError(f"no sample came within {timeout} s")
        return sample

    def try_recv(self) -> S | None:
        """Return the next sample, if one is waiting."""
        return self._receive(self._id, 0.0)

    async def recv_async(self) -> S:
        """Await the next sample. Cancelling this, as asyncio.timeout does, loses none."""
        return await poll_when_readable(self.try_recv, lambda: _native.subscriber_open_fd(self._id))

    def __iter__(self) -> Iterator[S]:
        """Yield samples, and release each after the loop's body.

        The loop ends on close or drain. If ends are reported it also ends with the last
        publisher, and raises EndError unless all of them called `end`: at once for one that
        died, and after the last for one that only closed.

        In a group, a body that does not run to its end forfeits its job, be it by break,
        return or an exception. Release a job that is done before leaving the loop.
        """
        while True:
            try:
                sample = self.recv()
            except (EndError, ClosedError, DisconnectedError) as error:
                if self._ends_loop(error):
                    return
                continue
            with sample:
                yield sample

    async def __aiter__(self) -> AsyncIterator[S]:
        """Like `for`, without blocking the event loop."""
        while True:
            try:
                sample = await self.recv_async()
            except (EndError, ClosedError, DisconnectedError) as error:
                if self._ends_loop(error):
                    return
                continue
            with sample:
                yield sample

    def _ends_loop(self, error: Exception) -> bool:
        """Report whether a loop is over, or raise EndError if it has lacked part of a publisher's stream."""
        if not isinstance(error, EndError):
            return True
        if error.cause == Cause.CLOSED:
            self._closed_early = self._closed_early or error
        closed_early = None
        if error.remaining == 0:
            closed_early, self._closed_early = self._closed_early, None
        if error.cause == Cause.DIED:
            raise error
        if closed_early:
            message = f'the publisher of "{closed_early.key}" closed without an end, and none remain'
            raise from_end(message, closed_early.key, closed_early.source, closed_early.cause, 0)
        return error.remaining == 0

    def fileno(self) -> int:
        """Return a descriptor that is readable from when a sample waits until `try_recv` gives None."""
        if self._fd is None:
            self._fd = _native.subscriber_open_fd(self._id)
            weakref.finalize(self, os.close, self._fd)
        return self._fd

    def stats(self) -> SubscriberStats:
        """Return the subscriber's counts."""
        return SubscriberStats(*_native.subscriber_stats(self._id)[:-1])

    def drain(self) -> None:
        """Take no new samples. After those that wait, receiving raises DisconnectedError."""
        _native.subscriber_drain(self._id)


class _JobIterator(Iterator[Sample]):
    """An iterator that gives each loop one of its own, which ends with it.

    One that outlived a loop would take a failed job for done when it was next used.
    """

    def __init__(self, start: Callable[[], Iterator[Sample]]) -> None:
        self._start = start
        self._jobs = start()

    def __iter__(self) -> Iterator[Sample]:  # noqa: PYI034
        return self._start()

    def __next__(self) -> Sample:
        return next(self._jobs)


class Subscriber(_native.Poller, BaseSubscriber[Sample]):
    """Receives, in one queue, from every publisher that matches any of its key expressions."""

    def __init__(self, handle: int, session: Handle, group: str) -> None:
        _native.Poller.__init__(self, handle)
        BaseSubscriber.__init__(self, handle, session, _native.recv)
        self._group = group

    def __iter__(self) -> Iterator[Sample]:
        return _JobIterator(super().__iter__) if self._group else super().__iter__()

    def stranded(self) -> int:
        """Return how many jobs this member has forfeited after their publisher had gone."""
        return _native.subscriber_stats(self._id)[-1]

    def add(self, key_expr: str) -> None:
        """Subscribe to one more key expression."""
        _native.subscriber_add(self._id, key_expr)

    def remove(self, key_expr: str) -> None:
        """Unsubscribe from a key expression. Samples that are waiting stay."""
        _native.subscriber_remove(self._id, key_expr)
