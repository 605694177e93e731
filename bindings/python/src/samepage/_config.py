"""Values that configure publishers and subscribers."""

import enum
from dataclasses import dataclass


class Locality(enum.IntEnum):
    """Restricts matching by session, not by process."""

    ANYWHERE = 0
    SESSION_LOCAL = 1
    REMOTE = 2


@dataclass(frozen=True)
class Ring:
    """Keeps the newest samples, and never holds up a publisher."""

    capacity: int


@dataclass(frozen=True)
class FIFO:
    """Loses nothing, unless a publisher has waited `block_at_most` seconds. Capacity 0 is a rendezvous."""

    capacity: int
    block_at_most: float | None = None


_SP_DEFAULT_QUEUE, _SP_RING, _SP_FIFO, _SP_BOUNDED_FIFO = range(4)


def c_queue(queue: Ring | FIFO | None) -> tuple[int, int, int]:
    """Return the fields of an sp_queue."""
    match queue:
        case None:
            return _SP_DEFAULT_QUEUE, 0, 0
        case Ring(capacity):
            return _SP_RING, capacity, 0
        case FIFO(capacity, seconds):
            if seconds is None:
                return _SP_FIFO, capacity, 0
            return _SP_BOUNDED_FIFO, capacity, round(seconds * 1e9)
    raise TypeError(f"a queue is a samepage.Ring or a samepage.FIFO, not {queue!r}")
