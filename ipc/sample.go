package ipc

import (
	"time"

	"github.com/samepage-ipc/samepage/ipc/internal/merge"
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
	held       *merge.Held
	generation uint64
	topic      *merge.Topic
	sequence   uint64
}

func (s *Subscriber) sample(i int) Sample {
	held, topic, sequence := s.queue.Sample(i)
	return Sample{held, held.Generation, topic, sequence}
}

func (s Sample) live() *merge.Held {
	if s.held == nil || s.held.Generation != s.generation {
		panic("ipc: use of a Sample that has been released, or was never received; call Retain to keep one")
	}
	return s.held
}

var noTopic merge.Topic

func (s Sample) about() *merge.Topic {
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
func (s Sample) Payload() []byte { return s.live().Payload }

// Attachment returns what [WithAttachment] gave, or nil. It is read-only, and
// valid until Release.
func (s Sample) Attachment() []byte { return s.live().Attachment }

// Missed returns how many samples from this Source were meant for this
// subscriber, and lost, since the last one that it received.
func (s Sample) Missed() uint64 { return s.live().Missed }

// Time returns when the sample was published, or the zero time if neither side
// asked for Timestamps.
func (s Sample) Time() time.Time {
	if nanos := s.live().Time; nanos != 0 {
		return time.Unix(0, nanos)
	}
	return time.Time{}
}

func (s Sample) subscriber() *Subscriber { return s.held.Queue.Owner.(*Subscriber) }

// Retain returns a second handle on the sample, to be released on its own.
func (s Sample) Retain() Sample {
	original, sub := s.live(), s.subscriber()
	sub.gate.Enter()
	s.held = sub.queue.Retain(original)
	s.generation = s.held.Generation
	sub.gate.Leave()
	return s
}

// Release gives the sample back to its publisher. On a stale sample it does nothing.
func (s Sample) Release() {
	if s.held == nil {
		return
	}
	sub := s.subscriber()
	sub.gate.Enter()
	if s.held.Generation == s.generation {
		sub.queue.Release(s.held)
	}
	sub.leaveReleased()
}

// ReleaseAll releases samples, at less cost than one by one.
func ReleaseAll(samples []Sample) {
	var sub *Subscriber
	for _, s := range samples {
		if s.held == nil {
			continue
		}
		if sub == nil || s.held.Queue != sub.queue {
			if sub != nil {
				sub.leaveReleased()
			}
			sub = s.subscriber()
			sub.gate.Enter()
		}
		if s.held.Generation == s.generation {
			sub.queue.Release(s.held)
		}
	}
	if sub != nil {
		sub.leaveReleased()
	}
}

func (s *Subscriber) leaveReleased() {
	s.queue.Flush()
	if s.limitedSince != 0 {
		s.limitedSince = 0
		s.point.Notify()
	}
	s.gate.Leave()
}
