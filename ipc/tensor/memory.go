package tensor

import (
	"errors"
	"fmt"

	"github.com/samepage-ipc/samepage/ipc"
)

// Memory is where a tensor's elements are. Only Host can be published: asking
// for another gives an error that matches [ipc.ErrInvalid] and [errors.ErrUnsupported].
type Memory uint8

// The kinds of memory.
const (
	Host Memory = iota
	Pinned
	Device
	Managed // as a source of EmitCopy only
)

func (m Memory) String() string {
	return nameOf("Memory", uint32(m), "host", "pinned", "device", "managed")
}

// mapped reports whether the elements are in a Tensor's Data.
func (m Memory) mapped() bool { return m == Host || m == Pinned }

// Stream is a CUDA stream, or 0 for host memory.
type Stream uintptr

// reach returns why elements in m cannot be used in order on a stream. Every
// call that takes a Memory or a Stream asks here, so it is the one place that
// knows which kinds of memory work.
func (m Memory) reach(s Stream) error {
	switch {
	case m > Managed:
		return invalidf("%v is not a kind of memory", m)
	case m != Host:
		return invalidf("%w: %v memory needs a GPU driver, and this program has none; use Host memory", errors.ErrUnsupported, m)
	case s != 0:
		return invalidf("host memory takes stream 0, not %#x", uintptr(s))
	}
	return nil
}

// Commit says that the tensor is ready once the producer's stream gets here. A
// loan of host memory needs no Commit, and takes only stream 0.
func (l Loan) Commit(producer Stream) error {
	if l.stale() {
		return l.staleError()
	}
	return onKey(l.state.channel.key, l.state.channel.config.Memory.reach(producer))
}

// Wait orders the consumer's stream after the producer's. A sample in host
// memory needs no Wait, and takes only stream 0.
func (s Sample) Wait(consumer Stream) error {
	if s.stale() {
		return onKey(s.Key(), fmt.Errorf("%w: the sample has been released, or was never received", ipc.ErrStale))
	}
	return onKey(s.Key(), s.state.memory.reach(consumer))
}

// ReleaseAfter releases the sample once the consumer's stream gets here: for
// host memory and stream 0, at once. After an error the sample is still held.
// On a stale sample it does nothing.
func (s Sample) ReleaseAfter(consumer Stream) error {
	if s.stale() {
		return nil
	}
	err := s.state.memory.reach(consumer)
	if err == nil {
		s.Release()
	}
	return onKey(s.Key(), err)
}
