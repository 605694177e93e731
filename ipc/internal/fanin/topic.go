package fanin

import (
	"math"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// A subscriber keeps each distinct topic, so that receiving allocates nothing,
// and starts afresh once they take this much.
const (
	maxTopicBytes = 32 << 20
	topicOverhead = 160
)

// Topic is what many samples have in common. Its exported fields never change.
type Topic struct {
	Key, Encoding string
	Source        uint64
	Priority      int
	Delete        bool
	number        uint32 // in entries
}

// topics finds a lane's topics: by number if it has seen them lately, and otherwise by label.
type topics struct {
	byNumber []*Topic // by its low bits, of which there are enough that few collide
	byLabel  map[string]*Topic
}

// noTopic fills the empty places of byNumber.
var noTopic = []*Topic{{number: math.MaxUint32}}

func (t *topics) reset() { *t = topics{byNumber: noTopic} }

// recent returns the topic with a number, if its second result is zero.
func recent(byNumber []*Topic, number uint32) (_ *Topic, doubt uint64) {
	topic := byNumber[int(number)&(len(byNumber)-1)]
	return topic, uint64(topic.number ^ number)
}

func (t *topics) remember(topic *Topic, number uint32) {
	if size := len(t.byNumber); size < 2*len(t.byLabel) {
		t.byNumber = slices.Repeat(noTopic, 4*size)
	}
	topic.number = number
	t.byNumber[int(number)&(len(t.byNumber)-1)] = topic
}

// unwrap returns the topic and attachment of a lane's head. The topic is nil if they make no sense.
func (q *Queue) unwrap(ln *Lane) (topic *Topic, attachment []byte) {
	var (
		header, l = &ln.head.Run, ln.link
		label     []byte
		ok        bool
	)
	if header.EnvelopeSize != 0 {
		if label, attachment, ok = link.SplitEnvelope(q.slice(l, l.envelopeAt(header), uint64(header.EnvelopeSize)*link.Unit)); !ok {
			return nil, nil
		}
	}
	number := ln.head.Entry.Topic()
	if topic, doubt := recent(ln.topics.byNumber, number); doubt == 0 {
		return topic, attachment
	}
	switch number {
	case link.TopicInEnvelope:
	case link.DefaultTopic:
		label, ok = link.DefaultLabel, true
	default:
		start, n := q.findCell(l, number)
		label, _, ok = link.SplitEnvelope(q.slice(l, start, n))
	}
	if !ok {
		return nil, nil
	}
	if topic = ln.topics.byLabel[string(label)]; topic == nil {
		topic = q.addTopic(ln, string(label))
	}
	if topic != nil && number != link.TopicInEnvelope {
		ln.topics.remember(topic, number)
	}
	return topic, attachment
}

// addTopic returns nil for a label with a bad key.
func (q *Queue) addTopic(ln *Lane, label string) *Topic {
	e, hello := link.ParseLabel(label), &ln.link.receiver.Hello
	if e.Key != "" && keyexpr.ValidateKey(e.Key) != nil {
		return nil
	}
	q.topicBytes += len(label) + topicOverhead
	if q.topicBytes > maxTopicBytes {
		q.topicBytes = 0
		for _, l := range q.links {
			for _, other := range l.lanes {
				other.topics.reset()
			}
		}
	}
	t := &Topic{Key: e.Key, Encoding: e.Encoding, Source: hello.Source, Priority: ln.level.priority, Delete: e.Delete}
	if t.Key == "" {
		t.Key = hello.Key
	}
	if !e.HasEncoding && !e.Delete {
		t.Encoding = string(hello.Encoding)
	}
	if ln.topics.byLabel == nil {
		ln.topics.byLabel = map[string]*Topic{}
	}
	ln.topics.byLabel[label] = t
	return t
}
