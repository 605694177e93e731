// Package healthreport is the layout of the messages in which a tensor publisher
// reports its clock's health. Package tensor writes them, and the bridge
// translates the two fields that mean nothing on another machine.
package healthreport

const (
	// Suffix follows the tensors' key, to make one that no wildcard matches.
	Suffix = "/@health"
	// Encoding marks the messages.
	Encoding = "samepage/clock-health"
)

// The offsets of a message's fields. The last two have 64 bits, little-endian.
const (
	VersionAt  = 0
	ReportedAt = 1 // 0 in a publisher's first message, which only voids its predecessor's report
	HealthAt   = 2
	ReasonAt   = 3
	TimeAt     = 8  // from clock.Machine
	SourceAt   = 16 // of the tensors
	Bytes      = 24 // the size of a message
)
