package tensor

import "github.com/samepage-ipc/samepage/ipc"

// Health is an assessment of a capture clock.
type Health uint8

// The assessments.
const (
	Healthy Health = iota
	Degraded
	Unhealthy
)

func (h Health) String() string {
	return nameOf("Health", uint32(h), "healthy", "degraded", "unhealthy")
}

// Reason is why a clock is not healthy.
type Reason uint8

// The reasons.
const (
	ReasonNone Reason = iota
	ReasonLockLost
	ReasonPhaseError
	ReasonRateError
	ReasonCalibrationExpired
	ReasonStalled
	ReasonRegression
	ReasonSourceFault
	ReasonMonitorFault
	ReasonUnspecified
)

func (r Reason) String() string {
	return nameOf("Reason", uint32(r), "none", "lock lost", "phase error", "rate error", "calibration expired",
		"stalled", "regression", "source fault", "monitor fault", "unspecified")
}

// HealthReport is a publisher's word on its capture clock. Healthy needs
// ReasonNone, and the other assessments need another reason.
type HealthReport struct {
	Health Health
	Reason Reason
}

func (r HealthReport) valid() bool {
	return r.Health <= Unhealthy && r.Reason <= ReasonUnspecified && (r.Health == Healthy) == (r.Reason == ReasonNone)
}

// HealthBacklog is how many unread reports a subscriber keeps.
const HealthBacklog = 64

const (
	// healthSuffix makes a key that no wildcard matches.
	healthSuffix   = "/@health"
	healthEncoding = "samepage/clock-health"
)

// healthMessage is a payload on the health lane, little-endian:
//
//	 0 +---------+----------+--------+--------+------+
//	   | version | reported | health | reason | zero |
//	 8 +---------+----------+--------+--------+------+
//	   | time                                        |
//	16 +---------------------------------------------+
//	   | source of the tensors                       |
//	   +---------------------------------------------+
type healthMessage struct {
	reported bool // false in a publisher's first message, which voids its predecessor's report
	report   HealthReport
	time     int64 // from clock.Machine
	source   ipc.Source
}

const healthMessageBytes = 24

func (m healthMessage) encode(into []byte) {
	head := [8]byte{formatVersion, 0, byte(m.report.Health), byte(m.report.Reason)}
	if m.reported {
		head[1] = 1
	}
	copy(into, head[:])
	le.PutUint64(into[8:], uint64(m.time))
	le.PutUint64(into[16:], uint64(m.source))
}

func parseHealthMessage(from []byte) (m healthMessage, ok bool) {
	if len(from) != healthMessageBytes || from[0] != formatVersion {
		return m, false
	}
	m.reported, m.report = from[1] != 0, HealthReport{Health(from[2]), Reason(from[3])}
	m.time, m.source = int64(le.Uint64(from[8:])), ipc.Source(le.Uint64(from[16:]))
	return m, m.report.valid()
}
