"""Publishers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from . import _native
from ._handle import Handle
from ._loans import run_fill
from ._native import Loan

if TYPE_CHECKING:
    from typing_extensions import Buffer


class PublisherStats(NamedTuple):
    """A publisher's counts. `redelivered` and `dropped` are of the samples for groups."""

    published: int
    subscribers: int
    bytes_in_use: int
    redelivered: int
    dropped: int


class BasePublisher(Handle):
    """What publishers of bytes and of tensors have in common."""

    def __init__(self, handle: int, session: Handle) -> None:
        super().__init__(handle, _native.publisher_close, session)

    def wait_subscribers(self, count: int = 1, timeout: float | None = None) -> None:
        """Wait until at least `count` subscribers match."""
        _native.wait_subscribers(self._id, count, timeout)

    def stats(self) -> PublisherStats:
        """Return the publisher's counts."""
        return PublisherStats(*_native.publisher_stats(self._id))

    def end(self) -> None:
        """Mark the end of the stream, and close."""
        _native.publisher_end(self._id)


class Publisher(BasePublisher):
    """Sends to every subscriber that matches. Each way to send returns how many that was."""

    def put(
        self,
        payload: Buffer,
        *,
        key: str | None = None,
        encoding: str | None = None,
        attachment: Buffer | None = None,
        priority: int = 0,
        timeout: float | None = None,
    ) -> int:
        """Copy a contiguous buffer into shared memory, and publish it."""
        return _native.put(self._id, payload, key, encoding, attachment, priority, timeout)

    def loan(self, size: int, timeout: float | None = None) -> Loan:
        """Borrow shared memory, waiting for subscribers to release some if need be."""
        return _native.borrow(self._id, size, timeout)

    def flush(self, timeout: float | None = None) -> None:
        """Wait until FIFOs and groups have released or lost all that was published."""
        _native.flush(self._id, timeout)

    def write(
        self,
        size: int,
        fill: Callable[[memoryview], object],
        *,
        key: str | None = None,
        encoding: str | None = None,
        attachment: Buffer | None = None,
        priority: int = 0,
        timeout: float | None = None,
    ) -> int:
        """Have `fill` write to `size` bytes of shared memory, and publish them with no copy.

        If it returns an int, as `readinto` does, only that many bytes are published. If it
        returns False, or data of its own, this raises NotFilledError.
        The timeout applies to borrowing, and again to publishing.
        """
        with self.loan(size, timeout) as loan:
            used = run_fill(loan.payload, fill)
            return loan.publish(
                used, key=key, encoding=encoding, attachment=attachment, priority=priority, timeout=timeout
            )
