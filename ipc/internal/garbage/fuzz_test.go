package garbage_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// The rogue runs in the fuzzer's process, so that only the input varies.

func kindOf(isRing bool) link.Kind {
	if isRing {
		return link.Ring
	}
	return link.FIFO
}

func encode(value any) []byte { return testkit.Must(binary.Append(nil, binary.NativeEndian, value)) }

// withRoguePublisher checks that a subscriber outlasts what a publisher does.
func withRoguePublisher(t *testing.T, isRing, alone bool, act func(*roguePublisher)) {
	s := &subscriberFixture{victim: newVictim(t)}
	s.sub = s.subscriber(kindOf(isRing))
	if !alone {
		s.honest = s.publisher()
	}
	r := newRoguePublisher(s.dir, kindOf(isRing), 0)
	act(r)
	s.drain(s.sub)
	r.closeAll()
	s.sub.Stats() // hears of the hang-up
	s.drain(s.sub)
	s.expectOnlyHonestPublisher()
	testkit.Equal(t, "held", s.sub.Stats().Held, 0)
}

func FuzzHello(f *testing.F) {
	for _, isRing := range []bool{false, true} {
		hello := testkit.Must(json.Marshal(link.Hello{
			Subscriber: 7, Source: 1, Key: key, Encoding: []byte("text"), PayloadBytes: envelopeAt,
			Lanes: link.LaneConfig{Kind: kindOf(isRing), Capacity: capacity, ReturnCapacity: 4 * rounds},
		}))
		f.Add(isRing, hello)
		f.Add(!isRing, hello)
	}
	f.Fuzz(func(t *testing.T, isRing bool, message []byte) {
		withRoguePublisher(t, isRing, true, func(r *roguePublisher) {
			message = message[:min(len(message), 32<<10)]
			r.message = append(bytes.Replace(message, []byte(`"subscriber":7`), fmt.Append(nil, `"subscriber":`, r.hello.Subscriber), 1), ' ')
			r.push(nil)
			r.sendHello()
		})
	})
}

// FuzzEntries writes a lane's slots, stamps included, its runs, and the envelopes and dictionary.
func FuzzEntries(f *testing.F) {
	type slot struct {
		Stamp uint64
		Entry link.Entry
	}
	e := link.Envelope{Key: key, Encoding: "text", HasEncoding: true, Attachment: []byte("note")}
	envelope := make([]byte, e.Size())
	e.Encode(envelope)
	for i := range 4 {
		f.Add(i&1 != 0, i&2 != 0, encode([]slot{
			{1, link.NewEntry(0, 0, link.DefaultTopic, 64)}, {2, link.NewEntry(1, 1, link.DefaultTopic, 1)}, {3, link.NewEntry(1, 2, link.DefaultTopic, 9000)},
			{4, link.NewEntry(2, 3, 1, 1)}, {5, link.NewEntry(0, 0, link.TopicInEnvelope, 1) | 1<<49},
		}), encode([]link.RunHeader{
			{Sequence: 1, Stride: 1}, {Sequence: 5, Stride: 1, Priority: 3, Envelope: envelopeAt / link.Unit, EnvelopeSize: 1},
		}), envelope)
	}
	f.Fuzz(func(t *testing.T, isRing, alone bool, slots, runs, envelopes []byte) {
		withRoguePublisher(t, isRing, alone, func(r *roguePublisher) {
			copy(r.memory[slotAt(0):slotAt(capacity)], slots)
			copy(r.memory[runsAt(r.hello.Lanes):][:capacity*runBytes], runs)
			copy(r.pool[envelopeAt:dictionaryAt], envelopes)
			copy(r.pool[dictionaryAt+link.Unit:], envelopes)
			r.sendHello()
		})
	})
}

// FuzzReturns writes the slots of a lane's returns, and its read cursor.
func FuzzReturns(f *testing.F) {
	type slot struct {
		Stamp uint64
		link.Return
	}
	for _, isRing := range []bool{false, true} {
		f.Add(isRing, uint64(1), encode([]slot{{1, link.Return{Units: 1}}}))
		f.Add(isRing, uint64(3), encode([]slot{{1, link.Return{Block: 1, Units: 1}}, {9, link.Return{Units: 1}}}))
		f.Add(isRing, uint64(4), encode([]slot{{1, link.Return{Block: 2, Kind: link.Forfeited, Units: 3}}}))
	}
	f.Fuzz(func(t *testing.T, isRing bool, tail uint64, returns []byte) {
		s := publisherFixture{victim: newVictim(t)}
		r := newRogueSubscriber(s.dir, kindOf(isRing), 0)
		s.pub, s.honest = s.publisher(), s.subscriber(link.FIFO)
		r.accept()
		s.relayMore(sentFirst)
		copy(r.memory[r.returnsAt+slotsAt:][:256], returns)
		r.put64(laneAt+tailAt, tail)
		s.relayMore(2 * capacity)
		r.closeAll()
		testkit.Equal(t, "bytes in use after it has gone", s.pub.Stats().BytesInUse, 0)
	})
}
