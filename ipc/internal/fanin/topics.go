package fanin

import (
	"math"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Topic is a key with its encoding, and what else the samples of one lane with that key have in
// common. Its exported fields never change, so they need no gate.
type Topic struct {
	Key, Encoding string
	Source        uint64
	Priority      int
	Delete        bool
	number        uint32 // by which entries name it
}

// topicTable is the topics that have been seen in one lane.
type topicTable struct {
	// byNumber has the recent ones, at the low bits of their numbers. Its length is a power of two,
	// and large enough that few collide.
	byNumber []*Topic
	byLabel  map[string]*Topic // all of them; see link.Envelope for labels
}

// noTopics is an empty byNumber. Its one topic has a number that no entry can have.
var noTopics = []*Topic{{number: math.MaxUint32}}

func (t *topicTable) reset() { *t = topicTable{byNumber: noTopics} }

// cachedTopic looks a number up in a table's byNumber. The topic is right only if the slow bits are zero.
func cachedTopic(byNumber []*Topic, number uint32) (_ *Topic, slowBits uint64) {
	topic := byNumber[int(number)&(len(byNumber)-1)]
	return topic, uint64(topic.number ^ number)
}

// setNumber lets cachedTopic find a topic by a number.
func (t *topicTable) setNumber(topic *Topic, number uint32) {
	if size := len(t.byNumber); size < 2*len(t.byLabel) {
		t.byNumber = slices.Repeat(noTopics, 4*size)
	}
	topic.number = number
	t.byNumber[int(number)&(len(t.byNumber)-1)] = topic
}

// topicCache decodes topics from publishers' pools into the lanes' tables, so that a topic which
// has been seen before costs no allocation. It empties all tables once they take maxTopicBytes.
type topicCache struct {
	bytes  int // about what the tables take
	links  *Links
	mapper *poolMapper
}

const (
	maxTopicBytes = 32 << 20
	topicOverhead = 160 // the bytes that a topic takes besides its label
)

// decodeFront returns the topic and the attachment of a lane's front, which has been mapped. The
// topic is nil if what the publisher wrote makes no sense.
func (tc *topicCache) decodeFront(ln *Lane) (topic *Topic, attachment []byte) {
	l, header := ln.link, &ln.front.Run
	var (
		label []byte
		ok    bool
	)
	if header.EnvelopeSize != 0 {
		start, n := l.envelopeRange(header)
		label, attachment, ok = link.SplitEnvelope(tc.mapper.slice(l, start, n))
		if !ok {
			return nil, nil
		}
	}
	number := ln.front.Entry.Topic()
	if cached, slowBits := cachedTopic(ln.topics.byNumber, number); slowBits == 0 {
		return cached, attachment
	}

	switch number {
	case link.TopicInEnvelope: // the label is the one found above
	case link.DefaultTopic:
		label, ok = link.DefaultLabel, true
	default:
		start, n := tc.mapper.findCell(l, number)
		label, _, ok = link.SplitEnvelope(tc.mapper.slice(l, start, n))
	}
	if !ok {
		return nil, nil
	}
	topic = ln.topics.byLabel[string(label)]
	if topic == nil {
		topic = tc.add(ln, string(label))
	}
	if topic != nil && number != link.TopicInEnvelope {
		ln.topics.setNumber(topic, number)
	}
	return topic, attachment
}

// add decodes a label and adds its topic to a lane's table. It returns nil if the key is not valid.
func (tc *topicCache) add(ln *Lane, label string) *Topic {
	envelope := link.ParseLabel(label)
	if envelope.Key != "" && keyexpr.ValidateKey(envelope.Key) != nil {
		return nil
	}
	tc.bytes += len(label) + topicOverhead
	if tc.bytes > maxTopicBytes {
		tc.bytes = 0
		for _, l := range tc.links.all {
			l.forgetTopics()
		}
	}
	hello := &ln.link.receiver.Hello
	topic := &Topic{
		Key:      envelope.Key,
		Encoding: envelope.Encoding,
		Source:   hello.Source,
		Priority: ln.level.priority,
		Delete:   envelope.Delete,
	}
	if topic.Key == "" {
		topic.Key = hello.Key
	}
	if !envelope.HasEncoding && !envelope.Delete {
		topic.Encoding = string(hello.Encoding)
	}
	if ln.topics.byLabel == nil {
		ln.topics.byLabel = map[string]*Topic{}
	}
	ln.topics.byLabel[label] = topic
	return topic
}
