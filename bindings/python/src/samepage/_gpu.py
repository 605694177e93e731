"""Kinds of memory, and CUDA streams."""

import enum
from typing import Any, TypeAlias

Stream: TypeAlias = Any
"""A CUDA stream: PyTorch's, CuPy's, anything with __cuda_stream__, or a handle as an int."""

DEFAULT_STREAM = 1
"""CUDA's legacy default stream, as DLPack and the C API spell it."""

UNSPECIFIED_STREAM = -1
"""What a consumer passes to __dlpack__ if it will not say which stream it uses."""

DLPACK_CPU, DLPACK_CUDA, DLPACK_MANAGED = 1, 2, 13


class Memory(enum.IntEnum):
    """Where a tensor's elements are."""

    HOST = 0
    PINNED = 1
    DEVICE = 2


def c_stream(stream: Stream) -> int:
    """Return a stream's handle. Python has None for no stream, so 0 is the default one, as in CUDA."""
    if isinstance(stream, int):
        handle = stream
    elif hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    elif hasattr(stream, "ptr"):
        handle = stream.ptr
    else:
        handle = None
    if not isinstance(handle, int) or handle < 0:
        raise TypeError(f"{stream!r} is not a CUDA stream, or the handle of one")
    return handle or DEFAULT_STREAM
