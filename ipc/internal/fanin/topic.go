package fanin

import (
	"github.com/samepage-ipc/samepage/ipc/internal/link"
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
	index         int // in topics.inOrder
}

func (ln *Lane) newTopic(e link.Envelope) *Topic {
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
	start, size := int(d.Envelope)*link.Unit, int(d.EnvelopeSize)*link.Unit
	if start == 0 { // in the mirror, where it takes nothing beyond its payload
		start, d.EnvelopeSize = len(l.pool)-l.receiver.Hello.MirrorBytes+int(d.Offset)*link.Unit, 0
	}
	l.heldEnvelopes += h.Count * int(d.EnvelopeSize)
	envelope := l.pool[min(start, len(l.pool)):]
	label, attachment, ok := link.SplitEnvelope(envelope[:min(size, len(envelope))])
	if ok && string(label) != ln.last.label {
		if topic := ln.topics.find(label); topic != nil {
			ln.last = topic
		} else {
			ok = q.intern(ln, string(label))
		}
	}
	if !ok {
		q.released -= uint64(h.Count) // they were never received
		q.missed += uint64(h.Count)
		q.Release(h, h.Tag(), h.Count)
		q.CutOff(l, link.ErrCorrupt)
		return false
	}
	h.Topic, h.Attachment = ln.last, attachment
	return true
}

func (q *Queue) intern(ln *Lane, label string) (ok bool) {
	envelope := link.ParseLabel(label)
	if envelope.Key != "" && keyexpr.ValidateKey(envelope.Key) != nil {
		return false
	}
	if q.topicBytes += len(label) + topicOverhead; q.topicBytes > maxTopicBytes {
		q.topicBytes = 0
		for _, l := range q.links {
			for _, other := range l.lanes {
				other.topics = topics{}
			}
		}
	}
	ln.last = ln.newTopic(envelope)
	ln.last.label = label
	ln.topics.add(ln.last)
	return true
}

// topics finds a lane's topics by label. With many keys the time goes in cache
// misses, and publishers tend to go through their keys in the same order each
// time. While one does, the next topic is found without the map.
type topics struct {
	byLabel map[string]*Topic
	inOrder []*Topic // as first seen
	next    int      // the index after that of the last one found
	orderly bool     // that one was the next, too
}

func (t *topics) find(label []byte) (topic *Topic) {
	if t.orderly && t.next < len(t.inOrder) && t.inOrder[t.next].label == string(label) {
		topic = t.inOrder[t.next]
	} else if topic = t.byLabel[string(label)]; topic == nil {
		return nil
	}
	t.orderly, t.next = topic.index == t.next, topic.index+1
	return topic
}

func (t *topics) add(topic *Topic) {
	if t.byLabel == nil {
		t.byLabel = map[string]*Topic{}
	}
	topic.index = len(t.inOrder)
	t.byLabel[topic.label] = topic
	t.inOrder = append(t.inOrder, topic)
}
