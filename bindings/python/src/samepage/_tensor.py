"""Tensors in host memory, as NumPy arrays and through DLPack.

NumPy is imported only on use, since importing it starts threads.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from . import _native
from ._errors import InvalidError
from ._handle import Handle
from ._publisher import BasePublisher
from ._subscriber import BaseSubscriber

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from ._native import _DType, _Layout

_CODE_NAMES = ("int", "uint", "float", "opaque", "bfloat", "complex", "bool")  # in DLPack's order
_CODE_OF_KIND = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_CPU = (1, 0)
_NO_TRACE = bytes(16)


class Flags(enum.IntFlag):
    """The producer's verdict on a tensor's content."""

    NONE = 0
    INVALID = 1
    DEGRADED = 2


def c_dtype(dtype: DTypeLike) -> _DType:
    import numpy as np

    if isinstance(dtype, str) and dtype == "bfloat16":
        return 4, 16, 1
    d = np.dtype(dtype)
    if d.kind not in _CODE_OF_KIND or not d.isnative or d.char in "gG":
        raise InvalidError(f"DLPack has no element type like {d}")
    return _CODE_OF_KIND[d.kind], 8 * d.itemsize, 1


H = TypeVar("H", _native.Sample, _native.Loan)


class _Tensor(Generic[H]):
    """Shared memory with a layout. Arrays made from it copy nothing, and keep it alive."""

    def __init__(self, holder: H, layout: _Layout) -> None:
        self._holder: H = holder
        self._layout = layout

    @property
    def dtype(self) -> str:
        """The element type's name, such as "float32"."""
        code, bits, lanes = self._layout[0]
        name = _CODE_NAMES[code] if code < len(_CODE_NAMES) else f"dlpack{code}_"
        return (name if name == "bool" else f"{name}{bits}") + (f"x{lanes}" if lanes > 1 else "")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout[1]

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return self._layout[2]

    @property
    def payload(self) -> memoryview:
        return self._holder.payload

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        import numpy as np

        view: NDArray[Any] = np.ndarray(self.shape, self.dtype, self.payload, strides=self.strides)
        return np.asarray(view, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        dtype, shape, strides = self._layout
        size = (dtype[1] * dtype[2] + 7) // 8
        return _native.exporter(self._holder, dtype, shape, [stride // size for stride in strides]).__dlpack__(
            **options
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._holder.__exit__(None, None, None)


class TensorSample(_Tensor[_native.Sample]):
    """A received tensor, which is read-only. Its metadata outlives `release`."""

    def __init__(
        self,
        sample: _native.Sample,
        layout: _Layout,
        clock: str | None,
        capture_ns: int,
        frame_id: int,
        trace_id: bytes,
        flags: int,
    ) -> None:
        super().__init__(sample, layout)
        self.key, self.source, self.sequence = sample.key, sample.source, sample.sequence
        self.missed, self.time_ns = sample.missed, sample.time_ns
        self.clock, self.capture_ns = clock, None if clock is None else capture_ns
        self.frame_id, self.trace_id, self.flags = frame_id, trace_id, Flags(flags)

    def release(self) -> None:
        """Give the slot back, as soon as no array or view of it is left."""
        self._holder.release()


class TensorLoan(_Tensor[_native.Loan]):
    """A slot to fill, which is not zeroed. Leaving `with` discards it, unless it was published."""

    def __init__(self, loan: _native.Loan, layout: _Layout, clock: str) -> None:
        super().__init__(loan, layout)
        self._clock = clock

    def __setitem__(self, index: Any, value: ArrayLike) -> None:
        """Assign as to an array, leaving no view behind."""
        self.__array__()[index] = value

    def publish(
        self,
        *,
        capture_ns: int | None = None,
        frame_id: int = 0,
        trace_id: bytes = _NO_TRACE,
        flags: Flags = Flags.NONE,
        timeout: float | None = None,
    ) -> int:
        """Publish the tensor. While an array of it is alive this raises BufferError, and the loan stays usable."""
        if capture_ns is not None and not self._clock:
            raise InvalidError("a capture time needs a publisher with a clock")
        clock = "" if capture_ns is None else self._clock
        return _native.tensor_emit(self._holder, clock, capture_ns or 0, frame_id, trace_id, int(flags), timeout)

    def discard(self) -> None:
        self._holder.discard()


class TensorPublisher(BasePublisher):
    """Lends the slots of a fixed pool. `metadata` below is the arguments of TensorLoan.publish."""

    def __init__(self, handle: int, session: Handle, clock: str) -> None:
        super().__init__(handle, session)
        self._clock = clock

    def loan(
        self, shape: Sequence[int], dtype: DTypeLike, *, strides: Sequence[int] = (), timeout: float | None = None
    ) -> TensorLoan:
        """Borrow a slot, waiting for subscribers to release one if need be."""
        return TensorLoan(*_native.tensor_borrow(self._id, c_dtype(dtype), shape, strides, timeout), self._clock)

    def write(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        fill: Callable[[NDArray[Any]], object],
        *,
        timeout: float | None = None,
        **metadata: Any,
    ) -> int:
        """Have `fill` write to an array in shared memory, and publish it with no copy."""
        with self.loan(shape, dtype, timeout=timeout) as loan:
            fill(loan.__array__())
            return loan.publish(timeout=timeout, **metadata)

    def put(self, tensor: ArrayLike, *, timeout: float | None = None, **metadata: Any) -> int:
        """Copy an array into a slot, and publish it."""
        import numpy as np

        source = np.asarray(tensor)
        return self.write(source.shape, source.dtype, lambda into: np.copyto(into, source), timeout=timeout, **metadata)


def _receive(subscriber: int, timeout: float | None) -> TensorSample | None:
    parts = _native.tensor_recv(subscriber, timeout)
    return None if parts is None else TensorSample(*parts)


class TensorSubscriber(BaseSubscriber[TensorSample]):
    """Receives tensors. Ends are always reported."""

    def __init__(self, handle: int, session: Handle) -> None:
        super().__init__(handle, session, _receive)
