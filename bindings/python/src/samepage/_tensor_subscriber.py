"""Receiving tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _native
from ._gpu import DEFAULT_STREAM, UNSPECIFIED_STREAM, Memory, Stream, c_stream
from ._handle import Handle
from ._health import ClockHealth, Health, Reason
from ._subscriber import BaseSubscriber
from ._tensor import Flags, Tensor

if TYPE_CHECKING:
    from ._native import _Layout

_MEMORIES = tuple(Memory)  # indexing this is faster than calling the class


class TensorSample(Tensor[_native.Sample]):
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
        memory: int,
        device: int,
    ) -> None:
        super().__init__(sample, layout, _MEMORIES[memory], device)
        self.key = sample.key
        self.source = sample.source
        self.sequence = sample.sequence
        self.missed = sample.missed
        self.time_ns = sample.time_ns
        self.clock = clock
        self.capture_ns = None if clock is None else capture_ns
        self.frame_id = frame_id
        self.trace_id = trace_id
        self.flags = Flags(flags) if flags else Flags.NONE  # calling the class is slow
        self._awaited = False  # by the host or by a stream

    def wait(self, stream: Stream) -> None:
        """Make a CUDA stream wait until the tensor is written, and its slot wait for that stream.

        from_dlpack does this for its consumer's current stream. The stream must outlast the
        sample and its views. It goes on even if the producer dies, which `sync` tells.
        """
        _native.tensor_wait(self._holder, c_stream(stream))
        self._awaited = True

    def sync(self, timeout: float | None = None) -> None:
        """Wait on the host until the tensor is written, or raise AbandonedError if it never will be."""
        _native.tensor_sync(self._holder, timeout)
        self._awaited = True

    def _before_host_view(self) -> None:
        if self.memory == Memory.PINNED and not self._awaited:
            self.sync()

    def _before_stream_view(self, stream: int | None) -> None:
        if stream == UNSPECIFIED_STREAM and self.device is not None:  # every stream must then be safe
            self.sync()
        else:
            self.wait(DEFAULT_STREAM if stream in (None, UNSPECIFIED_STREAM) else stream)

    def release(self) -> None:
        """Give the slot back, as soon as no array or view of it is left and its streams have caught up."""
        self._holder.release()


def _receive(subscriber: int, timeout: float | None) -> TensorSample | None:
    parts = _native.tensor_recv(subscriber, timeout)
    return None if parts is None else TensorSample(*parts)


class TensorSubscriber(BaseSubscriber[TensorSample]):
    """Receives tensors. Ends are always reported."""

    def __init__(self, handle: int, session: Handle) -> None:
        super().__init__(handle, session, _receive)

    def clock_health(self, key: str) -> ClockHealth | None:
        """Return the latest report on the capture clock of a key's publisher, if it has made one."""
        report = _native.tensor_get_health(self._id, key)
        if report is None:
            return None
        health, reason, age_ns = report
        return ClockHealth(Health(health), Reason(reason), age_ns / 1e9)
