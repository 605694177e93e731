"""Sessions."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from . import _native
from ._client import Client
from ._config import FIFO, Locality, Ring, c_queue
from ._gpu import Memory
from ._handle import Handle
from ._publisher import Publisher
from ._server import Server
from ._subscriber import Subscriber
from ._tensor import c_dtype
from ._tensor_publisher import TensorPublisher
from ._tensor_subscriber import TensorSubscriber

if TYPE_CHECKING:
    from numpy.typing import DTypeLike
    from typing_extensions import Buffer


@functools.cache
def _start_runtime() -> None:
    """Load the library. That starts Go's runtime, which a fork does not copy, so it waits for the first session."""
    _native.load(os.path.join(os.path.dirname(_native.__file__), "libsamepage.so.1"))


class Session(Handle):
    """Membership of a domain. A size or count of 0 stands for its default.

    `dir` is the domain: by default $SAMEPAGE_DIR, or else /dev/shm/samepage-<uid>.
    `name` is shown to peers. `pool_bytes` is the budget behind `put`.
    """

    def __init__(self, dir: str | os.PathLike[str] = "", *, name: str = "", pool_bytes: int = 0) -> None:
        _start_runtime()
        handle = _native.session_open(os.fspath(dir), name or os.path.basename(sys.argv[0]), pool_bytes)
        super().__init__(handle, _native.session_close)

    def publisher(
        self,
        key: str,
        *,
        pool_bytes: int = 0,
        slots: int = 0,
        slot_bytes: int = 0,
        encoding: str = "",
        history: int = 0,
        destination: Locality = Locality.ANYWHERE,
        timestamps: bool = False,
        require_group: str = "",
    ) -> Publisher:
        """Declare a publisher, with a budget of `pool_bytes` (256 MiB) or else a fixed pool of slots."""
        handle = _native.publisher_open(
            self._id, key, pool_bytes, slots, slot_bytes, encoding, history, int(destination), timestamps, require_group
        )
        return Publisher(handle, self)

    def subscriber(
        self,
        key_expr: str,
        *,
        queue: Ring | FIFO | None = None,
        origin: Locality = Locality.ANYWHERE,
        max_held: int = 0,
        report_ends: bool = False,
        timestamps: bool = False,
        group: str = "",
        publishers: int = 0,
    ) -> Subscriber:
        """Declare a subscriber, which gets what is published from now on.

        The default queue is Ring(256), or in a group FIFO(4). With `publishers`, ends are
        reported, and the stream is over only once that many have come and gone.
        """
        handle = _native.subscriber_open(
            self._id, key_expr, False, c_queue(queue), int(origin), max_held, report_ends, timestamps, group, publishers
        )
        return Subscriber(handle, self, group)

    def tensor_publisher(
        self,
        key: str,
        *,
        slot_bytes: int,
        slots: int = 0,
        dtype: DTypeLike | None = None,
        max_shape: Sequence[int] | None = None,
        clock: str = "",
        clock_health: bool = False,
        memory: Memory = Memory.HOST,
        device: int = 0,
    ) -> TensorPublisher:
        """Declare a publisher of tensors, with 16 slots by default. With a clock, each needs a capture time.

        Pinned and device memory belong to the GPU whose number is `device`.
        """
        admitted = (0, 0, 0) if dtype is None else c_dtype(dtype)
        handle = _native.tensor_publisher_open(
            self._id, key, slot_bytes, slots, admitted, max_shape, clock, clock_health, int(memory), device
        )
        return TensorPublisher(handle, self, clock, Memory(memory), device)

    def tensor_subscriber(
        self, key_expr: str, *, queue: Ring | FIFO | None = None, max_held: int = 0, publishers: int = 0
    ) -> TensorSubscriber:
        """Declare a subscriber to tensors. The default queue is FIFO(8), and `publishers` is as for `subscriber`."""
        handle = _native.subscriber_open(
            self._id, key_expr, True, c_queue(queue), 0, max_held, True, True, "", publishers
        )
        return TensorSubscriber(handle, self)

    def client(self, key: str, *, pool_bytes: int = 0) -> Client:
        """Make a client for a concrete key. No server need be running yet."""
        return Client(_native.client_open(self._id, key, pool_bytes), _native.client_close, self)

    def server(self, key_expr: str, *, concurrency: int = 1, pool_bytes: int = 0) -> Server:
        """Make a server that takes up to `concurrency` calls at once: one for each thread or task that answers."""
        return Server(_native.server_open(self._id, key_expr, concurrency, pool_bytes), self)

    def put(
        self,
        key: str,
        payload: Buffer,
        *,
        encoding: str | None = None,
        attachment: Buffer | None = None,
        priority: int = 0,
        timeout: float | None = None,
    ) -> int:
        """Publish a copy of a buffer with no publisher, and return how many subscribers were reached."""
        return _native.session_put(self._id, key, payload, encoding, attachment, priority, timeout)

    def delete(
        self, key: str, *, attachment: Buffer | None = None, priority: int = 0, timeout: float | None = None
    ) -> int:
        """Publish an empty sample whose `deleted` is true."""
        return _native.session_delete(self._id, key, None, attachment, priority, timeout)
