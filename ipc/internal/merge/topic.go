package merge

import (
	"github.com/samepage-ipc/samepage/ipc/internal/lane"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// A subscriber keeps each distinct topic, so that receiving allocates nothing,
// and starts afresh once they take this much.
const (
	maxTopicBytes = 32 << 20
	topicOverhead = 128
)

// Topic is what many samples have in common. It never changes.
type Topic struct {
	Key, Encoding string
	Source        uint64
	Priority      int
	Delete        bool
	label         string
}

func (ln *Lane) newTopic(e lane.Envelope) *Topic {
	hello := &ln.link.receiver.Hello
	t := &Topic{Key: e.Key, Encoding: e.Encoding, Source: hello.Source, Priority: ln.in.Priority, Delete: e.Delete}
	if t.Key == "" {
		t.Key = hello.Key
	}
	if !e.HasEncoding && !e.Delete {
		t.Encoding = string(hello.Encoding)
	}
	return t
}

// open reads the envelope of samples that have just been taken. If it makes no
// sense they are missed, and their publisher is cut off.
func (q *Queue) open(h *Held) bool {
	ln, d := h.lane, &h.descriptor
	l := ln.link
	l.heldEnvelopes += h.Count * int(d.EnvelopeSize)
	envelope := l.pool[min(int(d.Envelope)*lane.Unit, len(l.pool)):]
	label, attachment, ok := lane.SplitEnvelope(envelope[:min(int(d.EnvelopeSize)*lane.Unit, len(envelope))])
	if ok && string(label) != ln.last.label {
		if ln.last = ln.topics[string(label)]; ln.last == nil {
			ln.last, ok = q.intern(ln, string(label))
		}
	}
	if !ok {
		q.released -= uint64(h.Count) // they were never received
		q.missed += uint64(h.Count)
		q.Release(h, h.Tag(), h.Count)
		q.CutOff(l, lane.ErrCorrupt)
		return false
	}
	h.Topic, h.Attachment = ln.last, attachment
	return true
}

func (q *Queue) intern(ln *Lane, label string) (topic *Topic, ok bool) {
	envelope := lane.ParseLabel(label)
	if envelope.Key != "" && keyexpr.ValidateKey(envelope.Key) != nil {
		return nil, false
	}
	if q.topicBytes += len(label) + topicOverhead; q.topicBytes > maxTopicBytes {
		q.topicBytes = 0
		for _, l := range q.links {
			for _, other := range l.lanes {
				other.topics = nil
			}
		}
	}
	if ln.topics == nil {
		ln.topics = map[string]*Topic{}
	}
	topic = ln.newTopic(envelope)
	topic.label = label
	ln.topics[label] = topic
	return topic, true
}
