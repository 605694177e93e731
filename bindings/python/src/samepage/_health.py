"""Reports on a tensor publisher's capture clock."""

import enum
from typing import NamedTuple


class Health(enum.IntEnum):
    """An assessment of a capture clock."""

    HEALTHY = 0
    DEGRADED = 1
    UNHEALTHY = 2


class Reason(enum.IntEnum):
    """Why a clock is not healthy. NONE goes with HEALTHY, and only with it."""

    NONE = 0
    LOCK_LOST = 1
    PHASE_ERROR = 2
    RATE_ERROR = 3
    CALIBRATION_EXPIRED = 4
    STALLED = 5
    REGRESSION = 6
    SOURCE_FAULT = 7
    MONITOR_FAULT = 8
    UNSPECIFIED = 9


class ClockHealth(NamedTuple):
    """The latest report on a capture clock."""

    health: Health
    reason: Reason
    age: float
    """Seconds since the report was made."""
