package ipc

import (
	"fmt"
	"io"

	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
)

// Errors wrap these, and name the key, the cause and the remedy. Match them
// with [errors.Is].
var (
	// ErrInvalid means a bad argument.
	ErrInvalid = errs.ErrInvalid
	// ErrInvalidKey means a key or key expression that breaks the grammar, or
	// that its publisher cannot publish. Whatever matches it also matches ErrInvalid.
	ErrInvalidKey = errs.ErrInvalidKey
	// ErrTooLarge means a payload or attachment that could never fit.
	ErrTooLarge = errs.ErrTooLarge
	// ErrLimit means that a limit was reached, and that nothing was lost. If the limit may
	// pass, the error also matches ErrShortage. If the call can never succeed with those
	// arguments, it also matches ErrInvalid.
	ErrLimit = errs.ErrLimit
	// ErrShortage means a limit that may pass: descriptors, memory, mappings, space in the
	// domain, or room in one of a session's tables. The same call can be made again later.
	// Whatever matches it also matches ErrLimit.
	ErrShortage = errs.ErrShortage

	// ErrClosed means that the handle has been closed.
	ErrClosed = errs.ErrClosed
	// ErrDisconnected means that a subscriber will get nothing more, because it
	// was drained or its session was closed. See also [EndError].
	ErrDisconnected = errs.ErrDisconnected
	// ErrStale means a loan that has already been published or discarded.
	ErrStale = errs.ErrStale

	// ErrEmpty means that no sample is waiting. It is returned bare.
	ErrEmpty = errs.ErrEmpty
	// ErrFull means that a publish gave up on a FIFO without room.
	ErrFull = errs.ErrFull
	// ErrExhausted means that the pool has no room until something is released.
	ErrExhausted = errs.ErrExhausted
	// ErrHeldLimit means that a subscriber must release before it receives more.
	ErrHeldLimit = errs.ErrHeldLimit

	// ErrPartial means that a failed publish did reach some subscribers, so
	// sending it again would give them a duplicate.
	ErrPartial = errs.ErrPartial
	// ErrIndeterminate means that a subscriber corrupted its lane during the
	// publish, and may or may not have the sample.
	ErrIndeterminate = errs.ErrIndeterminate
	// ErrIncompatible means a peer with another format version or payload type.
	ErrIncompatible = errs.ErrIncompatible
)

// Cause is why a publisher went.
type Cause uint8

// The causes.
const (
	Ended  = Cause(fanin.Ended)  // it called End
	Closed = Cause(fanin.Closed) // it was closed without End
	Died   = Cause(fanin.Died)   // its process exited or was killed first
)

func (c Cause) String() string {
	switch c {
	case Ended:
		return "ended"
	case Closed:
		return "closed"
	case Died:
		return "died"
	}
	return fmt.Sprintf("Cause(%d)", uint8(c))
}

// EndError tells a subscriber with ReportEnds that a publisher has gone. It
// follows that publisher's last sample, and the subscriber stays usable.
//
// When no publisher remains it matches [io.EOF] if the cause is [Ended], and
// otherwise [ErrDisconnected].
type EndError struct {
	Key    string
	Source Source
	Cause  Cause
	// Remaining is the publishers whose end has not been reported: those that match,
	// and any of the subscriber's configured Publishers that are still to come.
	Remaining int
}

func (e *EndError) Error() string {
	return fmt.Sprintf("ipc: the publisher of %q %s; %d remain", e.Key, e.Cause, e.Remaining)
}

// Unwrap returns what the end means for the stream as a whole, if anything.
func (e *EndError) Unwrap() error {
	switch {
	case e.Remaining > 0:
		return nil
	case e.Cause == Ended:
		return io.EOF
	}
	return ErrDisconnected
}
