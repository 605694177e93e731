package bridge

import (
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/internal/healthreport"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// detachedImporter is fed by the test, and has no connection.
func detachedImporter(m machine, memory int) *importer {
	config := testkit.Must(Config{In: everything, Memory: memory, Server: Server{URL: "unused"}}.resolve())
	const origin = 1 << 60 // which no test's stamp has
	return newImporter(&config, &counters{log: slog.New(slog.DiscardHandler)}, m.session, origin)
}

// stamped returns a message for the key k, with a stamp in its header.
func stamped(s stamp, data []byte) *nats.Msg {
	return &nats.Msg{Subject: "samepage.k", Header: nats.Header{headerStamp: {s.String()}}, Data: data}
}

func TestImporterPutsMessagesInOrder(t *testing.T) {
	type step struct {
		stamp stamp
		data  string
	}
	whole := func(number uint64, data string) step { return step{stamp{number: number}, data} }
	partOf := func(number uint64, offset, size int, data string) step {
		return step{stamp{number: number, part: part{offset: offset, size: size}}, data}
	}
	flagged := func(f flags, s step) step {
		s.stamp.flags = f
		return s
	}
	for name, c := range map[string]struct {
		steps []step
		want  string // the payloads that are published
		lost  [lossKinds]uint64
	}{
		"repeats": {
			steps: []step{whole(0, "a"), whole(0, "a"), partOf(1, 0, 2, "b"), partOf(1, 0, 2, "b"), partOf(1, 1, 2, "c")},
			want:  "a bc",
		},
		"overtaking": {
			steps: []step{whole(0, "a"), flagged(flagTentative, whole(2, "c")), whole(1, "b"), whole(2, "c")},
			want:  "a b c",
		},
		"gap": {
			steps: []step{whole(1, "b"), whole(4, "e")},
			want:  "b e",
			lost:  [lossKinds]uint64{Gap: 3},
		},
		"no first part": {
			steps: []step{partOf(0, 1, 3, "x"), partOf(0, 2, 3, "x"), whole(1, "b")},
			want:  "b",
			lost:  [lossKinds]uint64{Incomplete: 1},
		},
		"no middle part": {
			steps: []step{partOf(0, 0, 3, "x"), partOf(0, 2, 3, "x"), whole(1, "b")},
			want:  "b",
			lost:  [lossKinds]uint64{Incomplete: 1},
		},
		"no last part": {
			steps: []step{partOf(0, 0, 2, "x"), whole(2, "c")},
			want:  "c",
			lost:  [lossKinds]uint64{Incomplete: 1, Gap: 1},
		},
		"oversized": {
			steps: []step{partOf(0, 0, 1<<40, "x"), partOf(0, 1, 1<<40, "x"), whole(1, "b")},
			want:  "b",
			lost:  [lossKinds]uint64{Oversized: 1},
		},
		"size changes": {
			steps: []step{partOf(0, 0, 2, "a"), partOf(0, 1, 9, "xxx"), partOf(0, 1, 2, "b")},
			want:  "ab",
			lost:  [lossKinds]uint64{Malformed: 1},
		},
		"no proxy": {
			steps: []step{flagged(flagNoProxy, partOf(0, 0, 2, "a")), flagged(flagNoProxy, partOf(0, 1, 2, "b"))},
			want:  "ab",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "")
			im := detachedImporter(m, 1<<20)
			l := m.listen("k", 8)
			defer im.close()
			for _, s := range c.steps {
				s.stamp.flow = flowID{1, 1}
				im.handle(t.Context(), stamped(s.stamp, []byte(s.data)))
			}
			want := Stats{In: uint64(len(strings.Fields(c.want))), Lost: c.lost}
			testkit.Equal(t, "counts", im.counters.snapshot(), want)
			for text := range strings.FieldsSeq(c.want) {
				l.expectText("k", text)
			}
		})
	}
}

// Each word is a batch of one flow's samples. Those in capitals are lost on the way.
func TestBurstsCountEveryLoss(t *testing.T) {
	for batches, want := range map[string]string{
		"abc de":      "abcde",
		"aBc de":      "acde",
		"abC d":       "abd",
		"Abc de":      "de",
		"ab Cde f":    "abf",
		"ab CD Ef gH": "abg",
	} {
		m := newMachine(t, "")
		im := detachedImporter(m, 1<<20)
		l := m.listen("k", 8)
		s := stamp{flow: flowID{1, 1}}
		var last burst
		for batch, word := range strings.Fields(batches) {
			for _, letter := range word {
				reply := last.nextReply(&s, uint64(batch+1))
				s.number++
				if unicode.IsLower(letter) {
					im.handle(t.Context(), &nats.Msg{Subject: "samepage.k", Reply: reply, Data: []byte{byte(letter)}})
				}
			}
		}
		s.event = eventEnded
		im.handle(t.Context(), stamped(s, nil))
		counts := Stats{In: uint64(len(want))}
		counts.Lost[Gap] = s.number - counts.In
		testkit.Equal(t, batches, im.counters.snapshot(), counts)
		for _, letter := range want {
			l.expectText("k", string(letter))
		}
		l.expectEnd("k", ipc.Ended)
		im.close()
	}
}

// oneBurst returns a burst whose samples are their numbers.
func oneBurst(last *burst, from, count int) (messages []*nats.Msg) {
	for i := from; i < from+count; i++ {
		reply := last.nextReply(&stamp{flow: flowID{1, 1}, number: uint64(i)}, uint64(from+1))
		messages = append(messages, &nats.Msg{Subject: "samepage.k", Reply: reply, Data: []byte(strconv.Itoa(i))})
	}
	return messages
}

// In a cluster, what an exporter sent to one server can be overtaken by what it sends to the next.
func TestOvertakenBurstIsDropped(t *testing.T) {
	m := newMachine(t, "")
	im := detachedImporter(m, 1<<20)
	l := m.listen("k", 8)
	defer im.close()
	var last burst
	early := oneBurst(&last, 0, 20)
	late := oneBurst(&last, 20, 2)
	im.handleAll(t.Context(), slices.Concat(early[:1], late[:1], early[1:], late[1:]))
	for _, text := range []string{"0", "20", "21"} {
		l.expectText("k", text)
	}
	testkit.Equal(t, "counts", im.counters.snapshot(), Stats{In: 3, Lost: [lossKinds]uint64{Gap: 19}})
}

func TestBulkWaitsForASlowSubscriber(t *testing.T) {
	t.Parallel()
	const count = 100
	m := newMachine(t, "")
	im := detachedImporter(m, 1<<20)
	l := m.listen("k", 1)
	defer im.close()
	var importing sync.WaitGroup
	defer importing.Wait()
	importing.Go(func() { im.handleAll(t.Context(), oneBurst(&burst{}, 0, count)) })
	for i := range count {
		time.Sleep(3 * im.config.Patience / 2 / count)
		l.expectText("k", strconv.Itoa(i))
	}
}

func TestBulkCountsWhatAStuckSubscriberLacks(t *testing.T) {
	const count, room = 100, 10
	for _, withAnother := range []bool{false, true} {
		m := newMachine(t, "")
		im := detachedImporter(m, 1<<20)
		im.config.Patience = 10 * time.Millisecond
		m.listen("k", room)
		var another listener
		if withAnother {
			another = m.listen("k", count+1)
		}
		var last burst
		im.handleAll(t.Context(), slices.Concat(oneBurst(&last, 0, count), oneBurst(&last, count, 1)))
		testkit.Equal(t, "counts", im.counters.snapshot(), Stats{In: room, Lost: [lossKinds]uint64{Refused: count + 1 - room}})
		for i := 0; withAnother && i <= count; i++ {
			another.expectText("k", strconv.Itoa(i))
		}
		im.close()
	}
}

func TestFlowsAreBounded(t *testing.T) {
	im := detachedImporter(newMachine(t, ""), 1<<20)
	defer im.close()
	for birth := range uint64(maxFlows + 100) {
		im.handle(t.Context(), stamped(stamp{flow: flowID{1, birth}, part: part{size: 2}}, []byte("x")))
	}
	testkit.Equal(t, "within the bound", len(im.flows.byID) <= maxFlows, true)
	testkit.Equal(t, "reserved bytes", im.reassembler.reservedBytes, 1<<20)
}

// scriptStep is how many bytes of a fuzzer's script describe one step.
const scriptStep = 8

// scriptedMessages returns the messages of a script's first step. Their fields are
// small, so that those of different steps often agree.
func scriptedMessages(script []byte) []*nats.Msg {
	const ( // bits of the first byte, above the flow's birth
		secondBurst = 1 << 2
		inBurst     = 1 << 5
		asBulk      = 1 << 6
		asReport    = 1 << 7
	)
	s := stamp{
		flow:   flowID{origin: 1, birth: uint64(script[0] % 4)},
		event:  event(script[1] % 8),
		flags:  flags(script[1] >> 3 % 16),
		number: uint64(script[2]),
		part:   part{int(script[3]), int(script[4]), int(script[5]), int(script[6])},
	}
	m := stamped(s, script[:min(int(script[7]), len(script))])
	if script[0]&asReport != 0 {
		m.Header.Set(headerEncoding, healthreport.Encoding)
	}
	switch script[0] & (inBurst | secondBurst) {
	case inBurst:
		m.Reply = burstSign + "tagged0"
	case inBurst | secondBurst:
		m.Reply = burstSign + "tagged1"
	}
	if script[0]&asBulk != 0 {
		m.Header = nil
		return slices.Repeat([]*nats.Msg{m}, minBulk)
	}
	return []*nats.Msg{m}
}

func FuzzImporter(f *testing.F) {
	f.Add([]byte{0, 0, 0, 0, 8, 1, 2, 4, 0, 0, 0, 4, 8, 1, 2, 4, 0, 2, 1, 0, 0, 0, 0, 0})
	f.Add([]byte{1, 4, 0, 0, 0, 0, 0, 9, 1, 8, 3, 0, 200, 0, 0, 24})
	f.Add([]byte{32, 0, 0, 0, 0, 0, 0, 3, 96, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9, 0, 8, 0, 0, 4, 96, 0, 0, 0, 0, 0, 0, 2})
	m := newMachine(f, "")
	f.Fuzz(func(t *testing.T, script []byte) {
		const memory = 2 * minReservedBytes
		im := detachedImporter(m, memory)
		for ; len(script) >= scriptStep; script = script[scriptStep:] {
			im.handleAll(t.Context(), scriptedMessages(script))
			if reserved := im.reassembler.reservedBytes; reserved < 0 || reserved > memory {
				t.Fatalf("%d bytes are being reassembled", reserved)
			}
		}
		im.close()
		testkit.Equal(t, "bytes and proxies left", im.reassembler.reservedBytes+im.republisher.proxies, 0)
	})
}
