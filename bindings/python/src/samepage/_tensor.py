"""What tensor samples and loans have in common: a layout, and views through NumPy and DLPack.

NumPy is imported only on use, since importing it starts threads.
"""

from __future__ import annotations

import enum
import functools
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from . import _native
from ._errors import InvalidError
from ._gpu import DLPACK_CPU, DLPACK_CUDA, Memory

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from ._native import _DType, _Layout

_CODE_NAMES = ("int", "uint", "float", "opaque", "bfloat", "complex", "bool")  # in DLPack's order
_CODE_OF_KIND = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}


class Flags(enum.IntFlag):
    """The producer's assessment of a tensor's content."""

    NONE = 0
    INVALID = 1
    DEGRADED = 2


def c_dtype(dtype: DTypeLike) -> _DType:
    """Return the fields of an sp_dtype, for a type of NumPy's or PyTorch's, or the name of one."""
    return _parse_dtype_cached(dtype) if isinstance(dtype, str) else _parse_dtype(dtype)


def _parse_dtype(dtype: DTypeLike) -> _DType:
    import numpy as np

    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and dtype == "bfloat16":
        return _CODE_NAMES.index("bfloat"), 16, 1
    d = np.dtype(dtype)
    if d.kind not in _CODE_OF_KIND or not d.isnative or d.char in "gG":
        raise InvalidError(f"DLPack has no element type like {d}")
    return _CODE_OF_KIND[d.kind], 8 * d.itemsize, 1


_parse_dtype_cached = functools.lru_cache(_parse_dtype)

H = TypeVar("H", _native.Sample, _native.Loan)


class Tensor(Generic[H]):
    """Shared memory with a layout. Arrays made from it copy nothing, and keep it alive."""

    def __init__(self, holder: H, layout: _Layout, memory: Memory, device: int) -> None:
        self._holder: H = holder
        self._layout = layout
        self.memory = memory
        self.device = device if memory == Memory.DEVICE and device >= 0 else None
        """This process's number for the GPU that has the elements, if it can map them there."""

    def _before_host_view(self) -> None:
        """Make the elements safe for the host to use."""

    def _before_stream_view(self, stream: int | None) -> None:
        """Make the elements safe to use on a stream, given as to __dlpack__."""
        raise NotImplementedError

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
        """The distance in bytes between neighbours along each axis."""
        return self._layout[2]

    @property
    def payload(self) -> memoryview:
        """The bytes. For device memory this raises BufferError."""
        self._before_host_view()
        return self._holder.payload

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        import numpy as np

        view: NDArray[Any] = np.ndarray(self.shape, self.dtype, self.payload, strides=self.strides)
        return np.asarray(view, dtype, copy=copy)

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        if self.memory == Memory.DEVICE:
            self._before_stream_view(stream)
        else:
            self._before_host_view()
        dtype, shape, strides = self._layout
        _code, bits, lanes = dtype
        element_bytes = (bits * lanes + 7) // 8
        steps = [stride // element_bytes for stride in strides]
        device = -1 if self.device is None else self.device
        return _native.exporter(self._holder, dtype, shape, steps, device).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CUDA, self.device or 0) if self.memory == Memory.DEVICE else (DLPACK_CPU, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._holder.__exit__(*exception)
