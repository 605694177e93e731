"""Publishing tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import InvalidError, NotFilledError
from ._gpu import DEFAULT_STREAM, DLPACK_CPU, DLPACK_CUDA, DLPACK_MANAGED, UNSPECIFIED_STREAM, Memory, Stream, c_stream
from ._handle import Handle
from ._health import Health, Reason
from ._loans import run_fill
from ._publisher import BasePublisher
from ._tensor import Flags, Tensor, c_dtype

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from ._native import _DType, _Layout

_NO_TRACE = bytes(16)


class TensorLoan(Tensor[_native.Loan]):
    """A slot to fill, which is not zeroed. Leaving `with` discards it, unless it was published."""

    def __init__(self, loan: _native.Loan, layout: _Layout, memory: Memory, device: int, clock: str) -> None:
        super().__init__(loan, layout, memory, device)
        self._clock = clock
        self._has_stream = False

    def __setitem__(self, index: Any, value: ArrayLike) -> None:
        """Assign as to an array, leaving no view behind."""
        self.__array__()[index] = value

    def _before_stream_view(self, stream: int | None) -> None:
        if stream == UNSPECIFIED_STREAM:  # publish must then be given one
            return
        handle = c_stream(DEFAULT_STREAM if stream is None else stream)
        earlier = self._set_stream(handle)
        if earlier not in (0, handle):
            self._set_stream(earlier)
            raise BufferError("another CUDA stream is filling this loan; use that view, and make the streams wait")

    def _set_stream(self, stream: int) -> int:
        """Set the stream on which the loan is committed, and return the one before or 0."""
        self._has_stream = True
        return _native.exchange_stream(self._holder, stream)

    def publish(
        self,
        *,
        stream: Stream = None,
        capture_ns: int | None = None,
        frame_id: int = 0,
        trace_id: bytes = _NO_TRACE,
        flags: Flags = Flags.NONE,
        timeout: float | None = None,
    ) -> int:
        """Publish the tensor. While an array of it is alive this raises BufferError, and the loan stays usable.

        If a CUDA stream fills it, subscribers read it once that has caught up. By default
        that is the stream that was current in from_dlpack.
        """
        if capture_ns is not None and not self._clock:
            raise InvalidError("a capture time needs a publisher with a clock")
        if stream is not None:
            if self.memory == Memory.HOST:
                raise InvalidError("a loan of host memory takes no stream; synchronize it, or use pinned memory")
            self._set_stream(c_stream(stream))
        elif self.memory == Memory.DEVICE and not self._has_stream:
            raise InvalidError("no stream has been given this loan; fill it through from_dlpack, or pass stream=")
        clock = "" if capture_ns is None else self._clock
        return _native.tensor_emit(self._holder, clock, capture_ns or 0, frame_id, trace_id, int(flags), timeout)

    def discard(self) -> None:
        """Give the slot back unpublished."""
        self._holder.discard()


class TensorPublisher(BasePublisher):
    """Lends the slots of a fixed pool. `metadata` below is the arguments of TensorLoan.publish."""

    def __init__(self, handle: int, session: Handle, clock: str, memory: Memory, device: int) -> None:
        super().__init__(handle, session)
        self._clock = clock
        self._memory = memory
        self._device = device

    def loan(
        self, shape: Sequence[int], dtype: DTypeLike, *, strides: Sequence[int] = (), timeout: float | None = None
    ) -> TensorLoan:
        """Borrow a slot, waiting for subscribers to release one if need be."""
        return self._borrow(shape, c_dtype(dtype), strides, timeout)

    def _borrow(self, shape: Sequence[int], dtype: _DType, strides: Sequence[int], timeout: float | None) -> TensorLoan:
        loan, layout = _native.tensor_borrow(self._id, dtype, shape, strides, int(self._memory), timeout)
        return TensorLoan(loan, layout, self._memory, self._device, self._clock)

    def write(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        fill: Callable[[Any], object],
        *,
        timeout: float | None = None,
        **metadata: Any,
    ) -> int:
        """Have `fill` write to an array in shared memory, and publish it with no copy.

        For device memory it gets the loan, to pass to from_dlpack. This raises NotFilledError if
        it returns False or (False, ...), another array, or a count of bytes that is not the array's.
        """
        with self.loan(shape, dtype, timeout=timeout) as loan:
            count = run_fill(loan if self._memory == Memory.DEVICE else loan.__array__(), fill)
            if count is not None and count != len(loan._holder):
                raise NotFilledError(
                    f"the callback wrote {count} of {len(loan._holder)} bytes, so nothing was published"
                )
            return loan.publish(timeout=timeout, **metadata)

    def put(self, tensor: Any, *, stream: Stream = None, timeout: float | None = None, **metadata: Any) -> int:
        """Copy an array into a slot, and publish it.

        One in GPU memory needs the CUDA stream that produces it. It is copied in order on
        that stream, where it may be overwritten afterwards, and is kept alive until then.
        """
        kind = tensor.__dlpack_device__()[0] if hasattr(tensor, "__dlpack_device__") else DLPACK_CPU
        if kind in (DLPACK_CUDA, DLPACK_MANAGED):
            return self._put_from_gpu(tensor, stream, timeout, metadata)
        if stream is not None:
            raise InvalidError("an array in host memory takes no stream")
        if self._memory == Memory.DEVICE:
            raise InvalidError("a pool in device memory copies only from that device; move the array there first")
        import numpy as np

        source = np.asarray(tensor)
        return self.write(source.shape, source.dtype, lambda into: np.copyto(into, source), timeout=timeout, **metadata)

    def _put_from_gpu(self, tensor: Any, stream: Stream, timeout: float | None, metadata: dict[str, Any]) -> int:
        if stream is None:
            raise InvalidError("an array in GPU memory needs stream=, such as torch.cuda.current_stream()")
        handle = c_stream(stream)
        source = _native.Source(tensor.__dlpack__(stream=handle))
        with self._borrow(source.shape, source.dtype, (), timeout) as loan:
            _native.tensor_copy(loan._holder, source, handle)
            loan._has_stream = True
            return loan.publish(timeout=timeout, **metadata)

    def report_clock_health(self, health: Health, reason: Reason = Reason.NONE) -> None:
        """Tell subscribers, present and future, how the capture clock is doing. It needs clock_health=True."""
        _native.tensor_report_health(self._id, int(health), int(reason))
