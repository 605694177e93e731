package tensor

import (
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc"
)

// Sample is a received tensor, which lies in its publisher's pool. It is a small
// value, and once any copy has been released all copies are stale. On a stale
// one, Tensor, Metadata, Missed and Retain panic.
type Sample struct {
	raw        ipc.Sample
	state      *sampleState
	generation uint64
}

type sampleState struct {
	header
	generation atomic.Uint64
	home       *spares[sampleState]
}

func (s *Sample) hold(raw ipc.Sample, state *sampleState, home *spares[sampleState]) {
	state.home = home
	s.raw, s.state, s.generation = raw, state, state.generation.Load()
}

func (s *Sample) stale() bool { return s.state == nil || s.state.generation.Load() != s.generation }

func (s *Sample) live() *sampleState {
	if s.stale() {
		panic("tensor: use of a Sample that has been released, or was never received; call Retain to keep one")
	}
	return s.state
}

// Key returns the key that the tensor was emitted on.
func (s Sample) Key() string { return s.raw.Key() }

// Source returns the publisher's identity. A restarted one has another.
func (s Sample) Source() ipc.Source { return s.raw.Source() }

// Tensor returns the publisher's own bytes, and their layout. Both are valid
// until Release. Writing to the bytes faults.
func (s Sample) Tensor() (t Tensor) {
	state := s.live()
	t.set(&state.layout, state.memory, s.raw.Payload())
	return t
}

// Metadata returns what came with the tensor. The result outlives Release.
func (s Sample) Metadata() (md Metadata) {
	md.set(&s.live().header, s.raw)
	return md
}

// Missed returns how many tensors from this Source were meant for this
// subscriber, and lost, since the last one that it received.
func (s Sample) Missed() uint64 { return s.raw.Missed() }

// Retain returns a second handle on the sample, to be released on its own.
func (s Sample) Retain() Sample {
	original := s.live()
	state := original.home.get()
	state.header = original.header
	state.axes.keep(&state.layout, &original.layout)
	s.hold(s.raw.Retain(), state, original.home)
	return s
}

// Release gives the slot back to its publisher. On a stale sample it does nothing.
func (s Sample) Release() {
	if s.state != nil && s.state.generation.CompareAndSwap(s.generation, s.generation+1) {
		s.raw.Release()
		s.state.home.put(s.state)
	}
}
