package ipc

import (
	"time"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
)

// Source identifies one publisher. A restarted one is another.
type Source uint64

// Kind says whether a sample sets its key's value or deletes it.
type Kind uint8

// The kinds.
const (
	KindPut Kind = iota
	KindDelete
)

func (k Kind) String() string {
	if k == KindDelete {
		return "delete"
	}
	return "put"
}

// Sample is a received message, whose bytes lie in its publisher's pool. It is a
// small value, and once any copy has been released all copies are stale. On a
// stale one, Payload, Attachment, Missed, Time and Retain panic, and the rest work.
type Sample struct{ sample fanin.Sample }

// innerSamples views samples as the queue's own, so that a batch needs no copying.
func innerSamples(samples []Sample) []fanin.Sample {
	return unsafe.Slice((*fanin.Sample)(unsafe.Pointer(unsafe.SliceData(samples))), len(samples))
}

func (s Sample) live() *fanin.Held {
	if s.sample.Held == nil || !s.sample.Held.Live(s.sample.Tag) {
		panic(fanin.StaleMessage)
	}
	return s.sample.Held
}

var noTopic fanin.Topic

func (s Sample) about() *fanin.Topic {
	if s.sample.Topic == nil {
		return &noTopic
	}
	return s.sample.Topic
}

// Key returns the concrete key that the sample was published under.
func (s Sample) Key() string { return s.about().Key }

// Source returns the publisher's identity.
func (s Sample) Source() Source { return Source(s.about().Source) }

// Priority returns what [WithPriority] gave, or 0.
func (s Sample) Priority() int { return s.about().Priority }

// Encoding returns what [WithEncoding] or the publisher's Encoding gave.
func (s Sample) Encoding() string { return s.about().Encoding }

// Kind returns [KindDelete] for a sample from [Session.Delete].
func (s Sample) Kind() Kind {
	if s.about().Delete {
		return KindDelete
	}
	return KindPut
}

// Sequence numbers the samples of one Source from 1, over all its keys and priorities.
func (s Sample) Sequence() uint64 { return s.sample.Sequence }

// Payload returns the publisher's own bytes, valid until Release. Writing to
// them faults.
func (s Sample) Payload() []byte { return s.sample.Payload() }

// Attachment returns what [WithAttachment] gave, or nil. It is read-only, and
// valid until Release.
func (s Sample) Attachment() []byte { return s.live().Attachment }

// Missed returns how many samples from this Source were meant for this
// subscriber, and lost, since the last one that it received.
func (s Sample) Missed() uint64 { return s.live().Missed(s.sample.Tag) }

// Time returns when the sample was published, or the zero time if neither side
// asked for Timestamps.
func (s Sample) Time() time.Time {
	if nanos := s.live().Time; nanos != 0 {
		return time.Unix(0, nanos)
	}
	return time.Time{}
}

func (s Sample) subscriber() *Subscriber { return s.sample.Held.Queue.Owner.(*Subscriber) }

// Retain returns a second handle on the sample, to be released on its own.
func (s Sample) Retain() Sample {
	s.live()
	sub := s.subscriber()
	sub.gate.Enter()
	defer sub.gate.Leave()
	return Sample{sub.queue.Retain(s.sample)}
}

// Release gives the sample back to its publisher. On a stale sample it does nothing.
func (s Sample) Release() {
	if s.sample.Held != nil {
		release(s.sample.Held, s.sample.Tag)
	}
}

func release(held *fanin.Held, tag fanin.Tag) {
	sub := held.Queue.Owner.(*Subscriber)
	if !sub.gate.TryEnterExclusive() && !gate.TryEnterBiased(&sub.gate) {
		sub.gate.EnterShared()
	}
	// No receive waits at the holding limit while a run is open.
	if c := &sub.queue.Cursor; c.Has(held) && c.ReleaseDoubt(held, tag)|c.Doubt() == 0 {
		c.Release(held, tag)
		sub.gate.Leave()
		return
	}
	sub.release(held, tag)
}

// release is the general path of Release, and leaves the gate.
func (s *Subscriber) release(held *fanin.Held, tag fanin.Tag) {
	s.queue.Release(held, tag)
	s.endLimit()
	s.gate.Leave()
}

// ReleaseAll releases samples. For those of one batch, in order, it costs much less
// than releasing each.
func ReleaseAll(samples []Sample) {
	for len(samples) > 0 {
		n := 1
		if samples[0].sample.Held != nil {
			sub := samples[0].subscriber()
			sub.gate.Enter()
			n = sub.queue.ReleaseRun(innerSamples(samples))
			sub.endLimit()
			sub.gate.Leave()
		}
		samples = samples[n:]
	}
}

// endLimit wakes a receive that waits at the holding limit.
func (s *Subscriber) endLimit() {
	if s.limitedSince != 0 {
		s.limitedSince = 0
		s.waiter.Notify()
	}
}
