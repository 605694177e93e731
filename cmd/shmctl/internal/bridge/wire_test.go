package bridge

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/healthlane"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

func TestSubscriptionsAreNarrow(t *testing.T) {
	for exprs, want := range map[string]string{
		"a/b":         "a.b",
		"a/*/c":       "%long a.*.c",
		"a/x$*":       "%long a.*",
		"a/**":        "%long a a.>",
		"a/**/b/c":    "%long a.*.>",
		"**":          ">",
		"a/b a/c a/b": "a.c a.b",
		"a/*/c */b/c": "%long *.*.c",
		"@v$*":        "@v$%2A",
	} {
		var paths []string
		for _, subject := range subjectsOf("p", strings.Fields(exprs)) {
			if path, ok := strings.CutPrefix(subject, "p."); ok {
				paths = append(paths, path)
			}
		}
		testkit.Equal(t, exprs, strings.Join(paths, " "), want)
	}
}

// deliveries publishes on a subject, and returns how many subscriptions to the filters get the message.
func deliveries(t *testing.T, client *nats.Conn, filters []string, subject string) int {
	arrived := make(chan *nats.Msg, len(filters))
	for _, filter := range filters {
		sub := testkit.Must(client.ChanSubscribe(filter, arrived))
		defer func() { testkit.OK(t, sub.Unsubscribe()) }()
	}
	testkit.OK(t, client.Publish(subject, nil))
	testkit.OK(t, client.FlushTimeout(testkit.Timeout))
	return len(arrived)
}

// pedantic has the server, and not the client, check subjects. The server hangs up after an illegal one.
func pedantic(o *nats.Options) error {
	o.Pedantic = true
	o.SkipSubjectValidation = true
	return nil
}

func TestPedanticServerRefusesIllegalSubjects(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t, natstest.Options{})
	for _, subject := range []string{"p.*", "p.>", "p..a"} {
		client := s.Client(pedantic)
		testkit.OK(t, client.Publish(subject, nil))
		testkit.Is(t, client.FlushTimeout(testkit.Timeout), nats.ErrConnectionClosed)
	}
}

// The server's own matching is the judge.
func TestEachWantedKeyMeetsOneSubscription(t *testing.T) {
	t.Parallel()
	client := natstest.Start(t, natstest.Options{}).Client(pedantic)
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(chunks ...string) string {
		drawn := make([]string, 1+random.IntN(4))
		for i := range drawn {
			drawn[i] = chunks[random.IntN(len(chunks))]
		}
		return strings.Join(drawn, "/")
	}
	long, wanted := strings.Repeat(".", 500), 0
	for range 1500 {
		exprs := make([]string, 1+random.IntN(3))
		for i := range exprs {
			exprs[i] = testkit.Must(keyexpr.Canonize(draw("a", "b.", "@v", long, "*", "**", "a$*")))
		}
		subjects, key := subjectsOf("p", exprs), draw("a", "b.", "@v", long)
		met := deliveries(t, client, subjects, "p."+pathOf(key))
		for _, expr := range exprs {
			if keyexpr.Intersects(expr, key) && met == 0 || met > 1 {
				t.Fatalf("%.80q meets %d of %.80q, for %.80q", key, met, subjects, exprs)
			} else if met == 1 {
				wanted++
			}
		}
	}
	testkit.Equal(t, "enough keys matched", wanted > 300, true)
}

func FuzzSubject(f *testing.F) {
	for _, seed := range []string{"a/b", "a.b", "%41", "%long", "a%2Fb", "@$*/>", "\t\ufffd", strings.Repeat(" ", 700)} {
		f.Add(seed)
	}
	client := natstest.Start(f, natstest.Options{}).Client(pedantic)
	f.Fuzz(func(t *testing.T, text string) {
		if key, err := keyOf(text, ""); err == nil {
			testkit.Equal(t, "path", pathOf(key), text)
		}
		if keyexpr.ValidateKey(text) != nil {
			return
		}
		path := pathOf(text)
		if strings.ContainsAny(path, " \t\r\n\f\x00") || len(path) > maxPath {
			t.Fatalf("%q is not a legal subject", path)
		}
		testkit.Equal(t, "deliveries", deliveries(t, client, []string{"p.>"}, "p."+path), 1)
		testkit.Equal(t, "key", testkit.Must(keyOf(path, escape(text, ""))), text)
	})
}

func FuzzStamp(f *testing.F) {
	f.Add((&stamp{flow: flowID{1, 2}, event: eventEnded, number: 300}).String(), 0)
	f.Add((&stamp{flags: flagShared, part: part{4, 100, 2, 3}}).String(), 5)
	f.Fuzz(func(t *testing.T, text string, dataBytes int) {
		dataBytes &= 1<<30 - 1
		if s, err := parseStamp(text, dataBytes); err == nil {
			testkit.Equal(t, "stamp", testkit.Must(parseStamp(s.String(), dataBytes)), s)
		}
	})
}

func FuzzEnvelope(f *testing.F) {
	f.Add("delete", "7", "text/plain%20", ":aGk=:")
	f.Add("", "", "", "::")
	f.Fuzz(func(t *testing.T, kind, priority, encoding, attachment string) {
		e, err := parseEnvelope(nats.Header{headerKind: {kind}, headerPriority: {priority}, headerEncoding: {encoding}, headerAttachment: {attachment}})
		if err == nil && !sameEnvelope(testkit.Must(parseEnvelope(e.header())), e) {
			t.Fatalf("%+v changed on the way", e)
		}
	})
}

// detachedImporter is fed by the test, and has no connection.
func detachedImporter(m machine, memory int) *importer {
	config := testkit.Must(Config{In: everything, Memory: memory, Server: Server{URL: "unused"}}.complete())
	b := &Bridge{config: config, session: m.Session, origin: 1 << 60}
	b.log = slog.New(slog.DiscardHandler)
	return newImporter(b)
}

func stamped(s stamp, data []byte) *nats.Msg {
	return &nats.Msg{Subject: "samepage.k", Header: nats.Header{headerStamp: {s.String()}}, Data: data}
}

// FuzzImporter reads eight bytes as one message, with small fields so that they often agree.
func FuzzImporter(f *testing.F) {
	f.Add([]byte{0, 0, 0, 0, 8, 1, 2, 4, 0, 0, 0, 4, 8, 1, 2, 4, 0, 2, 1, 0, 0, 0, 0, 0})
	f.Add([]byte{1, 4, 0, 0, 0, 0, 0, 9, 1, 8, 3, 0, 200, 0, 0, 24})
	f.Add([]byte{32, 0, 0, 0, 0, 0, 0, 3, 96, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9, 0, 8, 0, 0, 4, 96, 0, 0, 0, 0, 0, 0, 2})
	m := newMachine(f, "")
	f.Fuzz(func(t *testing.T, script []byte) {
		const memory = 2 * minRejoinCharge
		im := detachedImporter(m, memory)
		for ; len(script) >= 8; script = script[8:] {
			b := script
			s := stamp{flowID{1, uint64(b[0] % 4)}, event(b[1] % 8), flags(b[1] >> 3 % 16), uint64(b[2]), part{int(b[3]), int(b[4]), int(b[5]), int(b[6])}}
			message := stamped(s, script[:min(int(b[7]), len(script))])
			if b[0] >= 128 {
				message.Header.Set(headerEncoding, healthlane.Encoding)
			}
			if b[0]&32 != 0 {
				message.Reply = runSign + "tagged" + runTurns[b[0]>>2%2:][:1]
			}
			messages := []*nats.Msg{message}
			if b[0]&64 != 0 {
				message.Header, messages = nil, slices.Repeat(messages, minRow)
			}
			if im.handleAll(t.Context(), messages); im.rejoining < 0 || im.rejoining > memory {
				t.Fatalf("%d bytes are being rejoined", im.rejoining)
			}
		}
		im.close()
		testkit.Equal(t, "bytes and mirrors left", im.rejoining+im.mirrors, 0)
	})
}

func TestImporterPutsMessagesInTurn(t *testing.T) {
	type step struct {
		number       uint64
		offset, size int
		flags        flags
		data         string
	}
	for name, c := range map[string]struct {
		steps []step
		want  string
		lost  map[Loss]uint64
	}{
		"repeats":        {[]step{{0, 0, 0, 0, "a"}, {0, 0, 0, 0, "a"}, {1, 0, 2, 0, "b"}, {1, 0, 2, 0, "b"}, {1, 1, 2, 0, "c"}}, "a bc", nil},
		"overtaking":     {[]step{{0, 0, 0, 0, "a"}, {2, 0, 0, flagTentative, "c"}, {1, 0, 0, 0, "b"}, {2, 0, 0, 0, "c"}}, "a b c", nil},
		"gap":            {[]step{{1, 0, 0, 0, "b"}, {4, 0, 0, 0, "e"}}, "b e", map[Loss]uint64{Gap: 3}},
		"no first part":  {[]step{{0, 1, 3, 0, "x"}, {0, 2, 3, 0, "x"}, {1, 0, 0, 0, "b"}}, "b", map[Loss]uint64{Incomplete: 1}},
		"no middle part": {[]step{{0, 0, 3, 0, "x"}, {0, 2, 3, 0, "x"}, {1, 0, 0, 0, "b"}}, "b", map[Loss]uint64{Incomplete: 1}},
		"no last part":   {[]step{{0, 0, 2, 0, "x"}, {2, 0, 0, 0, "c"}}, "c", map[Loss]uint64{Incomplete: 1, Gap: 1}},
		"oversized":      {[]step{{0, 0, 1 << 40, 0, "x"}, {0, 1, 1 << 40, 0, "x"}, {1, 0, 0, 0, "b"}}, "b", map[Loss]uint64{Oversized: 1}},
		"size changes":   {[]step{{0, 0, 2, 0, "a"}, {0, 1, 9, 0, "xxx"}, {0, 1, 2, 0, "b"}}, "ab", map[Loss]uint64{Malformed: 1}},
		"shared":         {[]step{{0, 0, 2, flagShared, "a"}, {0, 1, 2, flagShared, "b"}}, "ab", nil},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "")
			im, l := detachedImporter(m, 1<<20), m.listen("k", ipc.FIFO(8))
			defer im.close()
			for _, s := range c.steps {
				im.handle(t.Context(), stamped(stamp{flowID{1, 1}, eventSample, s.flags, s.number, part{offset: s.offset, size: s.size}}, []byte(s.data)))
			}
			want := Stats{In: uint64(len(strings.Fields(c.want)))}
			for kind, n := range c.lost {
				want.Lost[kind] = n
			}
			testkit.Equal(t, "counts", im.Stats(), want)
			for text := range strings.FieldsSeq(c.want) {
				l.expectText("k", text)
			}
		})
	}
}

// Each word is a batch of one flow's samples. Those in capitals are lost on the way.
func TestRunsCountEveryLoss(t *testing.T) {
	for batches, want := range map[string]string{
		"abc de":      "abcde",
		"aBc de":      "acde",
		"abC d":       "abd",
		"Abc de":      "de",
		"ab Cde f":    "abf",
		"ab CD Ef gH": "abg",
	} {
		m := newMachine(t, "")
		im, l := detachedImporter(m, 1<<20), m.listen("k", ipc.FIFO(8))
		s, run := stamp{flow: flowID{1, 1}}, outRun{}
		for batch, word := range strings.Fields(batches) {
			for _, letter := range word {
				reply := run.reply(&s, uint64(batch+1))
				if s.number++; unicode.IsLower(letter) {
					im.handle(t.Context(), &nats.Msg{Subject: "samepage.k", Reply: reply, Data: []byte{byte(letter)}})
				}
			}
		}
		s.event = eventEnded
		im.handle(t.Context(), stamped(s, nil))
		counts := Stats{In: uint64(len(want))}
		counts.Lost[Gap] = s.number - counts.In
		testkit.Equal(t, batches, im.Stats(), counts)
		for _, letter := range want {
			l.expectText("k", string(letter))
		}
		l.expectEnd("k", ipc.Ended)
		im.close()
	}
}

// oneRun returns a run whose samples are their numbers.
func oneRun(run *outRun, from, count int) (messages []*nats.Msg) {
	for i := from; i < from+count; i++ {
		reply := run.reply(&stamp{flow: flowID{1, 1}, number: uint64(i)}, uint64(from+1))
		messages = append(messages, &nats.Msg{Subject: "samepage.k", Reply: reply, Data: []byte(strconv.Itoa(i))})
	}
	return messages
}

// In a cluster, what an exporter sent to one server can be overtaken by what it sends to the next.
func TestOvertakenRunIsDropped(t *testing.T) {
	m := newMachine(t, "")
	im, l := detachedImporter(m, 1<<20), m.listen("k", ipc.FIFO(8))
	defer im.close()
	var run outRun
	early, late := oneRun(&run, 0, 20), oneRun(&run, 20, 2)
	im.handleAll(t.Context(), slices.Concat(early[:1], late[:1], early[1:], late[1:]))
	for _, text := range []string{"0", "20", "21"} {
		l.expectText("k", text)
	}
	testkit.Equal(t, "counts", im.Stats(), Stats{In: 3, Lost: [lossKinds]uint64{Gap: 19}})
}

func TestRowWaitsForASlowSubscriber(t *testing.T) {
	t.Parallel()
	const count = 100
	m := newMachine(t, "")
	im, l := detachedImporter(m, 1<<20), m.listen("k", ipc.FIFO(1))
	defer im.close()
	var importing sync.WaitGroup
	defer importing.Wait()
	importing.Go(func() { im.handleAll(t.Context(), oneRun(&outRun{}, 0, count)) })
	for i := range count {
		time.Sleep(3 * im.config.Patience / 2 / count)
		l.expectText("k", strconv.Itoa(i))
	}
}

func TestRowCountsWhatAStuckSubscriberLacks(t *testing.T) {
	const count, room = 100, 10
	for _, withAnother := range []bool{false, true} {
		m := newMachine(t, "")
		im := detachedImporter(m, 1<<20)
		im.config.Patience = 10 * time.Millisecond
		m.listen("k", ipc.FIFO(room))
		var another listener
		if withAnother {
			another = m.listen("k", ipc.FIFO(count+1))
		}
		var run outRun
		im.handleAll(t.Context(), slices.Concat(oneRun(&run, 0, count), oneRun(&run, count, 1)))
		testkit.Equal(t, "counts", im.Stats(), Stats{In: room, Lost: [lossKinds]uint64{Refused: count + 1 - room}})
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
	testkit.Equal(t, "within the bound", len(im.flows) <= maxFlows, true)
	testkit.Equal(t, "rejoining", im.rejoining, 1<<20)
}

func TestReportTimeIsTranslated(t *testing.T) {
	var here epoch
	arrive := func(made time.Time) time.Duration {
		report := make([]byte, healthlane.Bytes)
		le.PutUint64(report[healthlane.TimeAt:], uint64(made.UnixNano()))
		here.toMachine(report)
		return time.Duration(clock.Machine() - int64(le.Uint64(report[healthlane.TimeAt:])))
	}
	began := time.Now()
	if age := arrive(began.Add(-5 * time.Second)); age < 4*time.Second || age > 6*time.Second+time.Since(began) {
		t.Errorf("a report from 5 s ago has the age %v", age)
	}
	if age := arrive(began.Add(time.Hour)); age < 0 {
		t.Errorf("a report from the future has the age %v", age)
	}
}
