"""Calls and their servers."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from . import _native
from ._errors import ClosedError, DisconnectedError
from ._handle import Handle
from ._native import Loan, Sample

if TYPE_CHECKING:
    from typing_extensions import Buffer


class Client(Handle):
    """Calls the servers of one key. A request is a buffer, which is copied, or a loan from `loan`."""

    def wait_server(self, timeout: float | None = None) -> None:
        _native.wait_server(self._id, timeout)

    def loan(self, size: int, timeout: float | None = None) -> Loan:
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

    def _as_loan(self, request: Buffer, timeout: float | None) -> Loan:
        if isinstance(request, Loan):
            return request
        source = memoryview(request)
        loan = self.loan(source.nbytes, timeout)
        if source.nbytes:
            loan[:] = source.cast("B")
        return loan


def _abandon(request: int) -> None:
    _native.reply_error(request, b"the server dropped the request without an answer")


class Request(Handle):
    """A call to answer once, with `reply` or `fail`. Closing or dropping it unanswered fails it."""

    def __init__(self, handle: int, key: str, payload: bytes, deadline_ns: int) -> None:
        super().__init__(handle, _abandon)
        self.key, self.payload = key, payload
        self.deadline_ns = deadline_ns or None
        """When the caller gives up, as in time.time_ns()."""
        self._writing = threading.RLock()  # an answer takes back the memory that another thread may be filling

    @property
    def cancelled(self) -> bool:
        """Whether nobody waits for the answer any more."""
        try:
            _native.request_check(self._id)
        except (DisconnectedError, ClosedError):
            return True
        return False

    def send(self, part: Buffer) -> None:
        """Stream one reply, waiting while the caller is behind. Raises DisconnectedError once cancelled."""
        with self._writing:
            _native.reply_part(self._id, part)

    def reply(self, payload: Buffer | None = None) -> None:
        """End the call, with a last reply or none. Raises DisconnectedError if it cannot be delivered."""
        with self._writing:
            _native.reply(self._id, payload)

    def fail(self, message: str) -> None:
        """End the call with a HandlerError."""
        with self._writing:
            _native.reply_error(self._id, message.encode(errors="replace"))

    def close(self) -> None:
        with self._writing:
            super().close()


class Server(Handle):
    """Takes the calls to a key expression. Servers of one key share them."""

    def accept(self, timeout: float | None = None) -> Request:
        """Return the next call, or raise TimeoutError."""
        return Request(*_native.accept(self._id, timeout))

    def serve(self, handler: Callable[[Request], Buffer | None]) -> None:
        """Answer calls in this thread until closed. What the handler returns or raises goes to the caller."""
        while True:
            try:
                request = self.accept()
            except ClosedError:
                return
            with request:
                try:
                    request.reply(handler(request))
                except Exception as error:
                    if not request.cancelled:
                        logging.getLogger("samepage").exception("the handler of %s failed", request.key)
                    with contextlib.suppress(ClosedError):  # the handler has answered
                        request.fail(f"{type(error).__name__}: {error}")
