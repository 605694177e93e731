package ipc

import (
	"time"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
)

// Source identifies one publisher. A publisher that is declared again, as after a restart, has another.
type Source uint64

// Kind says whether a sample sets its key's value or deletes it.
type Kind uint8

// The kinds.
const (
	KindPut Kind = iota
	KindDelete
)

// String returns "put" or "delete".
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

// live returns the sample's record, and panics if the sample is stale.
func (s Sample) live() *fanin.HeldRun {
	if s.sample.Run == nil || !s.sample.Run.Live(s.sample.Tag) {
		panic(fanin.StaleMessage)
	}
	return s.sample.Run
}

var noTopic fanin.Topic

// topic returns the sample's topic, which for the zero Sample is empty.
func (s Sample) topic() *fanin.Topic {
	if s.sample.Topic == nil {
		return &noTopic
	}
	return s.sample.Topic
}

// Key returns the concrete key that the sample was published under.
func (s Sample) Key() string { return s.topic().Key }

// Source returns the publisher's identity.
func (s Sample) Source() Source { return Source(s.topic().Source) }

// Priority returns what [WithPriority] gave, or 0.
func (s Sample) Priority() int { return s.topic().Priority }

// Encoding returns what [WithEncoding] or the publisher's Encoding gave.
func (s Sample) Encoding() string { return s.topic().Encoding }

// Kind returns [KindDelete] for a sample from [Session.Delete].
func (s Sample) Kind() Kind {
	if s.topic().Delete {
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

// subscriberOf returns the subscriber that has received a run.
func subscriberOf(run *fanin.HeldRun) *Subscriber { return run.Queue.Owner.(*Subscriber) }

// Retain returns a second handle on the sample, to be released on its own.
func (s Sample) Retain() Sample {
	sub := subscriberOf(s.live())
	sub.gate.Enter()
	defer sub.gate.Leave()
	return Sample{sub.queue.Retain(s.sample)}
}

// Release gives the sample back to its publisher. On a stale sample it does nothing.
func (s Sample) Release() {
	if s.sample.Run != nil {
		releaseSample(s.sample.Run, s.sample.Tag)
	}
}

// releaseSample is the body of Release. It is apart so that an inlined Release passes two words and not four.
func releaseSample(run *fanin.HeldRun, tag fanin.Tag) {
	sub := subscriberOf(run)
	if !sub.gate.TryEnterExclusive() && !gate.TryEnterBiased(&sub.gate) { // gate.Enter, inlined
		sub.gate.EnterShared()
	}
	// The fast path wakes nobody, since no receive waits at the holding limit while a run is open.
	if c := &sub.queue.Cursor; c.IsOpenRun(run) && c.ReleaseSlowBits(run, tag)|c.SignalSlowBits() == 0 {
		c.Release(run, tag)
		sub.gate.Leave()
		return
	}
	sub.queue.Release(run, tag)
	sub.wakeAtLimit()
	sub.gate.Leave()
}

// ReleaseAll releases samples. For those of one batch, in order, it costs much less
// than releasing each.
func ReleaseAll(samples []Sample) {
	for len(samples) > 0 {
		n := 1
		if run := samples[0].sample.Run; run != nil {
			sub := subscriberOf(run)
			sub.gate.Enter()
			n = sub.queue.ReleaseRun(innerSamples(samples))
			sub.wakeAtLimit()
			sub.gate.Leave()
		}
		samples = samples[n:]
	}
}

// wakeAtLimit wakes any receive that waits at the holding limit, after a release. It needs the gate.
func (s *Subscriber) wakeAtLimit() {
	if s.atLimitSince != 0 {
		s.atLimitSince = 0
		s.waiter.Notify()
	}
}
