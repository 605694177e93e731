package tensor

import (
	"fmt"
	"strings"
	"time"
)

// Time is a reading of a capture clock. The zero value means none; 0 nanoseconds
// in a named clock is a time like any other.
type Time struct {
	Clock string
	Nanos int64
}

// Flags are the producer's assessment of a tensor's content. Other bits are refused.
type Flags uint32

// The flags.
const (
	FlagInvalid Flags = 1 << iota
	FlagDegraded

	knownFlags = FlagInvalid | FlagDegraded
)

// String returns the flags' names, joined by "|", or "none".
func (f Flags) String() string {
	return nameOf("Flags", uint32(f), "none", "invalid", "degraded", "invalid|degraded")
}

// nameOf returns the name of an enumerated value, or its type and number if it has none.
func nameOf(kind string, value uint32, names ...string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return fmt.Sprintf("%s(%d)", kind, value)
}

// EmitOptions is the metadata that the caller supplies. A zero ID means none.
type EmitOptions struct {
	Capture Time
	FrameID uint64
	TraceID [16]byte
	Flags   Flags
}

// Metadata is what comes with a tensor. The fields after EmitOptions are the
// runtime's: [Publisher.EmitSample] replaces what the caller sets in them.
type Metadata struct {
	EmitOptions
	Sequence  uint64 // from 1, for each publisher; health reports spend none
	Published time.Time
	Bytes     int // the layout's span
	Memory    Memory
}

// check returns why a publisher with this capture clock refuses the options.
func (o *EmitOptions) check(clock string) error {
	switch {
	case o.Flags&^knownFlags != 0:
		return invalidf("flags %#x have bits besides FlagInvalid and FlagDegraded", uint32(o.Flags))
	case clock == "" && o.Capture != Time{}:
		return errNoClock
	case o.Capture.Clock == clock:
		return nil
	case o.Capture.Clock == "":
		return invalidf("every tensor needs a time in the capture clock %q; use EmitCaptured or CaptureTime", clock)
	}
	// A clone, so that the options can stay on their caller's stack.
	return invalidf("the capture time is in clock %q, not the publisher's %q", strings.Clone(o.Capture.Clock), clock)
}
