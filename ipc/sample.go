package ipc

import (
	"time"

	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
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
type Sample struct {
	// No more than four words, so that the compiler keeps it in registers.
	held     *fanin.Held
	tag      uint64
	topic    *fanin.Topic
	sequence uint64
}

func firstOf(held *fanin.Held) Sample { return Sample{held, held.Tag(), held.Topic, held.Sequence()} }

func (s Sample) live() *fanin.Held {
	if s.held == nil || !s.held.Live(s.tag) {
		panic("ipc: use of a Sample that has been released, or was never received; call Retain to keep one")
	}
	return s.held
}

var noTopic fanin.Topic

func (s Sample) about() *fanin.Topic {
	if s.topic == nil {
		return &noTopic
	}
	return s.topic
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
func (s Sample) Sequence() uint64 { return s.sequence }

// Payload returns the publisher's own bytes, valid until Release. Writing to
// them faults.
func (s Sample) Payload() []byte { return s.live().Payload(s.tag) }

// Attachment returns what [WithAttachment] gave, or nil. It is read-only, and
// valid until Release.
func (s Sample) Attachment() []byte { return s.live().Attachment }

// Missed returns how many samples from this Source were meant for this
// subscriber, and lost, since the last one that it received.
func (s Sample) Missed() uint64 {
	if held := s.live(); s.tag == held.Tag() {
		return held.Missed
	}
	return 0
}

// Time returns when the sample was published, or the zero time if neither side
// asked for Timestamps.
func (s Sample) Time() time.Time {
	if nanos := s.live().Time(); nanos != 0 {
		return time.Unix(0, nanos)
	}
	return time.Time{}
}

func (s Sample) subscriber() *Subscriber { return s.held.Queue.Owner.(*Subscriber) }

// Retain returns a second handle on the sample, to be released on its own.
func (s Sample) Retain() Sample {
	original, sub := s.live(), s.subscriber()
	sub.gate.Enter()
	s.held = sub.queue.Retain(original, s.tag)
	s.tag = s.held.Tag()
	sub.gate.Leave()
	return s
}

// Release gives the sample back to its publisher. On a stale sample it does nothing.
func (s Sample) Release() { s.release(1) }

// ReleaseAll releases samples. For those of one batch, in order, it costs little
// more than releasing one.
func ReleaseAll(samples []Sample) {
	for len(samples) > 0 {
		first, n := &samples[0], 1
		for n < len(samples) && samples[n].held == first.held && samples[n].tag == first.tag+uint64(n) && samples[n].tag%link.MaxBatch != 0 {
			n++
		}
		first.release(n)
		samples = samples[n:]
	}
}

// release also releases the n-1 samples that were received next to s.
func (s Sample) release(n int) {
	if s.held == nil {
		return
	}
	sub := s.subscriber()
	if !sub.gate.Pass() {
		sub.gate.Queue()
	}
	sub.queue.Release(s.held, s.tag, n)
	if sub.limitedSince != 0 {
		sub.limitedSince = 0
		sub.point.Notify()
	}
	sub.gate.Leave()
}
