"""Servers, and the requests that they answer."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import _native
from ._async import poll_when_readable
from ._errors import ClosedError, DisconnectedError
from ._handle import Handle
from ._loans import as_loan, run_fill
from ._native import Loan, Sample

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray
    from typing_extensions import Buffer


class Request(Handle):
    """A call to answer once, with `reply`, `write` or `fail`. Closing or dropping it unanswered fails it.

    A reply is a buffer, which is copied, or a loan from `loan`, of which `size` may limit how much is sent.
    """

    def __init__(self, server: Handle, handle: int, sample: Sample, deadline_ns: int, guard: object) -> None:
        super().__init__(handle, _native.abandon, (server, guard))
        self._sample = sample
        self.key = sample.key
        self.deadline_ns = deadline_ns or None
        """When the caller gives up, as in time.time_ns()."""

    @property
    def payload(self) -> memoryview:
        """The caller's own memory, until the answer. A view, and any slice or array of it, keeps it alive."""
        return self._sample.payload

    @property
    def cancelled(self) -> bool:
        """Whether nobody waits for the answer any more."""
        try:
            _native.request_check(self._id)
        except (DisconnectedError, ClosedError):
            return True
        return False

    def loan(self, size: int) -> Loan:
        """Borrow memory for a reply, waiting for the caller to release earlier ones if need be."""
        return _native.reply_borrow(self._id, size)

    def send(self, part: Buffer, size: int | None = None) -> None:
        """Stream one reply, waiting while the caller is behind. Raises DisconnectedError once cancelled."""
        _native.reply_part(self._id, as_loan(part, self.loan), size)

    def reply(self, payload: Buffer | None = None, size: int | None = None) -> None:
        """End the call, with a last reply or none, waiting while the caller is behind.

        Once this has returned it is in the caller's queue, even if this process exits. It raises
        DisconnectedError if the caller has cancelled, gone or run out of time.
        """
        self._reply(payload, size, wait=True)

    def write(self, size: int, fill: Callable[[memoryview], object]) -> None:
        """End the call with a reply that `fill` writes in place, as in Publisher.write."""
        with self.loan(size) as loan:
            self.reply(loan, run_fill(loan.payload, fill))

    def fail(self, message: str) -> None:
        """End the call with a HandlerError. Unlike `reply`, this does not wait for a caller that is behind."""
        _native.reply_error(self._id, message.encode(errors="replace"))
        self._sample.release()

    def _reply(self, payload: Buffer | None, size: int | None, *, wait: bool) -> None:
        _native.reply(self._id, None if payload is None else as_loan(payload, self.loan), size, wait)
        self._sample.release()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._sample.__array__(dtype, copy)

    def close(self) -> None:
        super().close()
        self._sample.release()


@contextlib.contextmanager
def _answering(request: Request) -> Iterator[None]:
    """Pass a handler's exception on to the caller."""
    with request:
        try:
            yield
        except Exception as error:
            if not request.cancelled:
                logging.getLogger("samepage").exception("the handler of %s failed", request.key)
            with contextlib.suppress(ClosedError, DisconnectedError):  # it is answered, or nobody listens
                request.fail(f"{type(error).__name__}: {error}")


def _in_event_loop_or_signal_handler() -> bool:
    """Report whether the caller is in an event loop or a signal's handler."""
    import asyncio
    import inspect
    import traceback

    with contextlib.suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    # Only a signal's handler is passed the frame that it interrupts.
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        names, rest, _keywords, values = inspect.getargvalues(frame)
        arguments = [*map(values.get, names), *(values.get(rest, ()) if rest else ())]
        if frame.f_back and any(argument is frame.f_back for argument in arguments):
            return True
    return False


class Server(Handle):
    """Takes the calls to a key expression. Servers of one key share them."""

    def __init__(self, handle: int, session: Handle) -> None:
        super().__init__(handle, _native.server_close, session)
        self._serving_threads: list[int] = []
        self._this_thread = threading.local()  # has `accepts` in each thread that has accepted a call

    def shutdown(self, timeout: float | None = None) -> None:
        """Take no more calls, wait until those that were accepted have been answered, and close.

        The others go to other servers. If time runs out, this cancels the rest and raises
        TimeoutError. In a handler of a call or of a signal, or in a coroutine, a thread that
        accepts calls cannot wait for itself: the server then closes once it has answered.
        """
        accepts = hasattr(self._this_thread, "accepts")
        if threading.get_ident() in self._serving_threads or (accepts and _in_event_loop_or_signal_handler()):
            with contextlib.suppress(TimeoutError, ClosedError):
                _native.server_shutdown(self._id, 0)
            return
        with self, contextlib.suppress(ClosedError):
            _native.server_shutdown(self._id, timeout)

    @contextlib.contextmanager
    def _serving(self) -> Iterator[None]:
        """Record that this thread runs handlers, for `shutdown`."""
        thread = threading.get_ident()
        self._serving_threads.append(thread)
        try:
            yield
        finally:
            self._serving_threads.remove(thread)

    def accept(self, timeout: float | None = None) -> Request:
        """Return the next call, or raise TimeoutError."""
        request = self._accept(timeout)
        if request is None:
            raise TimeoutError(f"no call came within {timeout} s")
        return request

    async def accept_async(self) -> Request:
        """Await the next call. Cancelling this loses none."""
        return await poll_when_readable(lambda: self._accept(0), lambda: _native.server_open_fd(self._id))

    def serve(self, handler: Callable[[Request], Buffer | None]) -> None:
        """Answer calls in this thread until closed or shut down. What the handler returns or raises goes to the caller."""
        with self._serving(), contextlib.suppress(ClosedError):
            while True:
                request = self.accept()
                with _answering(request):
                    request.reply(handler(request))

    async def serve_async(self, handler: Callable[[Request], Awaitable[Buffer | None]]) -> None:
        """Like `serve`, with a task for each call. Once the server is closed, it waits for those that remain."""
        import asyncio

        async def answer(request: Request) -> None:
            with _answering(request):
                request._reply(await handler(request), None, wait=False)

        with self._serving():
            async with asyncio.TaskGroup() as tasks:
                with contextlib.suppress(ClosedError):
                    while True:
                        tasks.create_task(answer(await self.accept_async()))

    def _accept(self, timeout: float | None) -> Request | None:
        self._this_thread.accepts = True
        parts = _native.accept(self._id, timeout)
        return None if parts is None else Request(self, *parts)
