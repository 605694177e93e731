package tensor

import (
	"github.com/samepage-ipc/samepage/internal/healthreport"
	"github.com/samepage-ipc/samepage/ipc"
)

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

// HealthReport is a publisher's assessment of its capture clock. Healthy needs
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

// healthMessage is the payload in which a report travels.
type healthMessage struct {
	reported bool // false in a publisher's first message, which voids its predecessor's report
	report   HealthReport
	time     int64      // from clock.Machine
	source   ipc.Source // of the tensors
}

func (m healthMessage) encode(into []byte) {
	clear(into)
	into[healthreport.VersionAt] = formatVersion
	into[healthreport.HealthAt], into[healthreport.ReasonAt] = byte(m.report.Health), byte(m.report.Reason)
	if m.reported {
		into[healthreport.ReportedAt] = 1
	}
	le.PutUint64(into[healthreport.TimeAt:], uint64(m.time))
	le.PutUint64(into[healthreport.SourceAt:], uint64(m.source))
}

func parseHealthMessage(from []byte) (m healthMessage, ok bool) {
	if len(from) != healthreport.Bytes || from[healthreport.VersionAt] != formatVersion {
		return m, false
	}
	m.reported = from[healthreport.ReportedAt] != 0
	m.report = HealthReport{Health: Health(from[healthreport.HealthAt]), Reason: Reason(from[healthreport.ReasonAt])}
	m.time = int64(le.Uint64(from[healthreport.TimeAt:]))
	m.source = ipc.Source(le.Uint64(from[healthreport.SourceAt:]))
	return m, m.report.valid()
}
