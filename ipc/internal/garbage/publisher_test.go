package garbage_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
	"github.com/samepage-ipc/samepage/shm"
)

const (
	payloadAt    = page // after the dictionary's directory
	poolBytes    = link.InitialMapBytes + 2*link.ChunkBytes
	envelopeAt   = link.InitialMapBytes - page
	dictionaryAt = link.InitialMapBytes
)

// roguePublisher sends its link to itself first, so that it can change the
// message and the memory before it passes them on.
type roguePublisher struct {
	closers
	memory
	pool    []byte
	hello   link.Hello
	message []byte // if not the hello
	files   []*os.File
	conn    *socket.Conn
	control *wake.Control
	sender  *link.Sender
	lane    link.LaneWriter
	pushed  int
	random  *rand.Rand
}

func newRoguePublisher(dir string, kind link.Kind, seed int) *roguePublisher {
	r := &roguePublisher{random: rand.New(rand.NewPCG(uint64(seed), 0))}
	d, sessionDir := r.enter(dir)
	catalog := domain.NewCatalog(d, sessionDir)
	testkit.Must(catalog.Refresh())
	pool := testkit.Must(shm.New(link.PoolFormat, poolBytes, shm.ReadOnly))
	r.add(pool)
	r.pool = pool.Bytes()
	copy(r.pool[payloadAt:], payload(0))
	link.SetChunkOffset(r.pool, 0, dictionaryAt)
	link.SetChunkOffset(r.pool, link.TopicInEnvelope, dictionaryAt)
	for declaration := range catalog.Candidates(domain.Subscriber, key) {
		peer := declaration.Peer
		r.hello = link.Hello{
			Subscriber: declaration.ID, Source: 1, Who: rogueName, Key: key, PayloadBytes: envelopeAt, EnvelopeBytes: 64 * page,
			Lanes: link.LaneConfig{Kind: kind, Capacity: capacity, ReturnCapacity: 4 * rounds},
		}
		r.conn = testkit.Must(peer.Dial(domain.SocketFor(kind)))
		r.control = testkit.Must(peer.OpenControl())
		toSelf := link.Address{Conn: testkit.Must(socket.Dial(roguePath(dir, "socket"))), Control: r.control, Waiter: declaration.Waiter}
		r.sender = testkit.Must(link.Connect(toSelf, r.hello, pool.File(), sessionDir.Control))
	}
	r.closers = append(r.closers, r.conn.Close, r.sender.Close)
	r.acceptLink(sessionDir, link.FIFO, func(_ *socket.Conn, _ []byte, files []*os.File) error {
		for _, file := range files {
			r.files = append(r.files, os.NewFile(uintptr(testkit.Must(unix.Dup(int(file.Fd())))), "copy"))
			r.add(r.files[len(r.files)-1])
		}
		return nil
	})
	r.memory = r.mapLink(r.files[0])
	r.lane = testkit.Must(r.sender.AddLane())
	return r
}

// sendHello passes the link on to the subscriber.
func (r *roguePublisher) sendHello() {
	if r.message == nil {
		r.message = testkit.Must(json.Marshal(r.hello))
	}
	testkit.Check(r.conn.Send(r.message, r.files...))
	r.control.AnnounceLink()
}

// push sends one page in a run of its own, as edit leaves that.
func (r *roguePublisher) push(edit func(*link.RunHeader, *link.Entry)) {
	r.pushed++
	run, e := r.lane.NextRunHeader(), link.NewEntry(0, 0, link.DefaultTopic, page)
	*run = link.RunHeader{Sequence: uint64(r.pushed), Ticket: run.Ticket, Offset: payloadAt, Stride: page / link.Unit}
	if edit != nil {
		edit(run, &e)
	}
	if r.lane.Ring != nil || r.lane.Len() < capacity { // its own scribbles can fill a FIFO
		r.lane.Append(e)
	}
	if r.lane.Ring != nil {
		r.lane.Ring.Trim()
	}
}

func (r *roguePublisher) pushEnvelope(e link.Envelope, edit func(encoded memory)) {
	e.Encode(r.pool[envelopeAt:])
	edit(r.pool[envelopeAt:])
	r.push(func(run *link.RunHeader, entry *link.Entry) {
		run.Envelope, run.EnvelopeSize = envelopeAt/link.Unit, 1
		*entry = link.NewEntry(0, 0, link.TopicInEnvelope, page)
	})
}

func runFault(edit func(*link.RunHeader)) func(*roguePublisher) {
	return func(r *roguePublisher) { r.push(func(run *link.RunHeader, _ *link.Entry) { edit(run) }) }
}

func badEntry(e link.Entry) func(*roguePublisher) {
	return func(r *roguePublisher) { r.push(func(_ *link.RunHeader, entry *link.Entry) { *entry = e }) }
}

// dictionaryFault uses the last cell, past which a label cannot reach.
func dictionaryFault(e link.Envelope, edit func(memory)) func(*roguePublisher) {
	return func(r *roguePublisher) {
		const topic = link.TopicInEnvelope - 1
		cell := r.pool[dictionaryAt+topic%link.ChunkCells*link.Unit:]
		e.Encode(cell)
		edit(cell)
		badEntry(link.NewEntry(0, 0, topic, page))(r)
	}
}

func envelopeFault(e link.Envelope, edit func(memory)) func(*roguePublisher) {
	return func(r *roguePublisher) { r.pushEnvelope(e, edit) }
}

// linkFaults follow one good sample.
var linkFaults = map[string]func(*roguePublisher){
	"state unknown":         func(r *roguePublisher) { r.put32(publisherStateAt, 99) },
	"state of a subscriber": func(r *roguePublisher) { r.put32(publisherStateAt, uint32(link.Draining)) },
	"too many lanes":        func(r *roguePublisher) { r.put32(laneCountAt, link.MaxLanes+1) },
	"lane never set up":     func(r *roguePublisher) { r.put32(laneCountAt, 2) },
	"stamp ahead":           func(r *roguePublisher) { r.put64(slotAt(1), 1<<40) },
	"size":                  badEntry(link.NewEntry(0, 0, link.DefaultTopic, page+1)),
	"size negative":         runFault(func(run *link.RunHeader) { run.Size = 1 << 63 }),
	"size that wraps":       runFault(func(run *link.RunHeader) { run.Size = 1<<64 - 1 }),
	"offset":                runFault(func(run *link.RunHeader) { run.Offset = poolBytes - page + 1 }),
	"offset largest":        runFault(func(run *link.RunHeader) { run.Offset = 1<<64 - 1 }),
	"stride of none":        runFault(func(run *link.RunHeader) { run.Stride = 0 }),
	"unit beyond the pool": func(r *roguePublisher) {
		r.push(func(run *link.RunHeader, e *link.Entry) {
			run.Stride = 1<<32 - 1
			*e = link.NewEntry(1, 0, link.DefaultTopic, page)
		})
	},
	"envelope offset":  runFault(func(run *link.RunHeader) { run.Envelope, run.EnvelopeSize = 1<<32-1, 1 }),
	"envelope missing": badEntry(link.NewEntry(0, 0, link.TopicInEnvelope, page)),
	"label length":     dictionaryFault(link.Envelope{}, func(m memory) { m[5] = 255 }),
	"label invalid":    dictionaryFault(link.Envelope{Key: "a/*"}, func(memory) {}),
	"chunk beyond the pool": func(r *roguePublisher) {
		link.SetChunkOffset(r.pool, link.ChunkCells, poolBytes)
		badEntry(link.NewEntry(0, 0, link.ChunkCells, page))(r)
	},
	"attachment length":   envelopeFault(link.Envelope{}, func(m memory) { m.put32(0, 1<<32-1) }),
	"key length":          envelopeFault(link.Envelope{}, func(m memory) { m[4] = 255 }),
	"encoding length":     envelopeFault(link.Envelope{}, func(m memory) { m[7] = 255 }),
	"key invalid":         envelopeFault(link.Envelope{Key: "a//\xff"}, func(memory) {}),
	"key with a wildcard": envelopeFault(link.Envelope{Key: "a/*"}, func(memory) {}),
	"socket":              func(r *roguePublisher) { testkit.Check(r.conn.Send([]byte("garbage"))) },
}

// ringFaults have no effect on a FIFO's subscriber, which never loads the tail.
var ringFaults = map[string]func(*roguePublisher){
	"tail ahead":  func(r *roguePublisher) { r.push(nil); r.put64(laneAt+tailAt, 1<<40) },
	"tail behind": func(r *roguePublisher) { r.push(nil); r.put64(laneAt+tailAt, 0) },
}

// helloFaults come before the link is sent.
var helloFaults = map[string]func(*roguePublisher){
	"not JSON":          func(r *roguePublisher) { r.message = []byte("\x00garbage") },
	"too long":          func(r *roguePublisher) { r.message = bytes.Repeat([]byte(" "), 65<<10) },
	"key":               func(r *roguePublisher) { r.hello.Key = "//" },
	"kind unknown":      func(r *roguePublisher) { r.hello.Lanes.Kind = "stack" },
	"capacity":          func(r *roguePublisher) { r.hello.Lanes.Capacity = 1 << 20 },
	"capacity negative": func(r *roguePublisher) { r.hello.Lanes.Capacity = -1 },
	"returns":           func(r *roguePublisher) { r.hello.Lanes.ReturnCapacity = 1 << 62 },
	"pool too large":    func(r *roguePublisher) { r.hello.PayloadBytes = 1 << 40 },
	"pool negative":     func(r *roguePublisher) { r.hello.PayloadBytes = -1 },
	"slots too many":    func(r *roguePublisher) { r.hello.FixedBytes = poolBytes - page },
	"slots negative":    func(r *roguePublisher) { r.hello.FixedBytes = -1 },
	"no files":          func(r *roguePublisher) { r.files = nil },
	"too many files":    func(r *roguePublisher) { r.files = append(r.files, r.files...) },
	"files swapped":     func(r *roguePublisher) { r.files[0], r.files[1] = r.files[1], r.files[0] },
	"pool not sealed":   func(r *roguePublisher) { r.files[1] = r.files[2] },
	"bell is a pipe":    func(r *roguePublisher) { r.files[2], _, _ = os.Pipe() },
	"segment header":    func(r *roguePublisher) { testkit.Must(r.files[0].WriteAt([]byte("garbage"), 0)) },
	"queue magic":       func(r *roguePublisher) { r.put32(laneAt+magicAt, 1) },
	"queue version":     func(r *roguePublisher) { r.put32(laneAt+versionAt, 99) },
	"queue capacity":    func(r *roguePublisher) { r.put32(laneAt+capacityAt, 1<<29) },
	"queue slot size":   func(r *roguePublisher) { r.put32(laneAt+slotSizeAt, 8) },
}

func playPublisher(p *testkit.Parent) error {
	r := newRoguePublisher(p.Args[0], link.Kind(p.Args[1]), p.Int(2))
	for {
		p.Send("done")
		switch verb, name, _ := strings.Cut(p.ReadLine(), " "); verb {
		case "hello":
			helloFaults[name](r)
		case "sendHello":
			r.sendHello()
		case "push":
			r.push(nil)
		case "link":
			linkFaults[name](r)
		case "ring":
			ringFaults[name](r)
		case "scribble":
			r.pushEnvelope(link.Envelope{Key: key, Attachment: []byte("note")}, func(m memory) {
				if r.random.IntN(rounds) == 0 {
					m[r.random.IntN(16)] = byte(r.random.Uint32())
				}
			})
			r.scribble(r.random, runsAt(r.hello.Lanes), laneAt)
		}
		r.flag()
	}
}

// flag has the subscriber look at the link, whether or not it asked to be told.
func (r *roguePublisher) flag() {
	r.put64(flagsRaisedAt, r.random.Uint64())
	r.control.Flag(0, link.FlagBucket(r.hello.Source)) // the subscriber is its session's first endpoint
}

// subscriberFixture is a subscriber with a rogue publisher, and perhaps an honest one.
type subscriberFixture struct {
	*victim
	rogue  *testkit.Child
	sub    *ipc.Subscriber
	honest *ipc.Publisher
}

func newSubscriberFixture(t *testing.T, kind, rogueKind link.Kind, alone bool, seed int) *subscriberFixture {
	s := &subscriberFixture{victim: newVictim(t)}
	s.sub = s.subscriber(kind)
	if !alone {
		s.honest = s.publisher()
	}
	s.rogue = testkit.Start(t, "publisher", s.dir, rogueKind, seed)
	s.rogue.Expect("done")
	return s
}

func (s *subscriberFixture) expectOnlyHonestPublisher() {
	s.t.Helper()
	if s.honest == nil {
		s.honest = s.publisher()
	}
	testkit.OK(s.t, s.relay(s.honest, s.sub, 1))
	testkit.Equal(s.t, "publishers", s.sub.Stats().Publishers, 1)
}

// eachSubscriber runs a test for both queues, and for both ways of reading them.
func eachSubscriber(t *testing.T, name string, seed int, kinds []link.Kind, test func(*subscriberFixture)) {
	for _, kind := range kinds {
		for _, alone := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s/%s/alone=%t", name, kind, alone), func(t *testing.T) {
				test(newSubscriberFixture(t, kind, kind, alone, seed))
			})
		}
	}
}

var bothKinds = []link.Kind{link.Ring, link.FIFO}

func TestPublisherCorruptsOneField(t *testing.T) {
	run := func(fault string, kinds []link.Kind) {
		eachSubscriber(t, fault, 0, kinds, func(s *subscriberFixture) {
			command(s.rogue, "sendHello", "push")
			held := testkit.Must(s.sub.TryRecv())
			defer held.Release()
			command(s.rogue, fault)
			testkit.Equal(s.t, "samples after the fault", s.drain(s.sub), 0)
			s.awaitLog("cut off a publisher", rogueName)
			command(s.rogue, "push")
			s.expectOnlyHonestPublisher()
			if stats := s.sub.Stats(); stats.Received != 2 || stats.Missed > 2*capacity || stats.Held != 1 {
				s.t.Fatalf("the stats are %+v", stats)
			}
			s.rogue.Kill()
			testkit.Equal(s.t, "the held payload is intact", bytes.Equal(held.Payload(), payload(0)), true)
		})
	}
	for name := range linkFaults {
		run("link "+name, bothKinds)
	}
	for name := range ringFaults {
		run("ring "+name, []link.Kind{link.Ring})
	}
}

func TestPublisherSendsABadLink(t *testing.T) {
	refuse := func(s *subscriberFixture, commands ...string) {
		command(s.rogue, commands...)
		testkit.Equal(s.t, "samples", s.drain(s.sub), 0)
		testkit.Eventually(s.t, func() bool { return s.logged("refused a connection") || s.logged("cut off a publisher") })
		s.expectOnlyHonestPublisher()
	}
	for name := range helloFaults {
		t.Run(name, func(t *testing.T) {
			refuse(newSubscriberFixture(t, link.FIFO, link.FIFO, false, 0), "push", "hello "+name, "sendHello")
		})
	}
	for i, kind := range bothKinds {
		t.Run("another kind than "+string(kind), func(t *testing.T) {
			refuse(newSubscriberFixture(t, kind, bothKinds[1-i], false, 0), "push", "sendHello")
		})
	}
}

func TestPublisherScribbles(t *testing.T) {
	for seed := range seeds {
		eachSubscriber(t, fmt.Sprint(seed), seed, bothKinds, func(s *subscriberFixture) {
			command(s.rogue, "sendHello")
			for range rounds {
				command(s.rogue, "scribble")
				s.drain(s.sub)
				s.sub.Stats() // follows a ring's cursor, which can reveal more entries
				s.drain(s.sub)
				if s.honest != nil {
					testkit.OK(s.t, s.relay(s.honest, s.sub, 1))
				}
			}
			s.rogue.Kill()
			s.sub.Stats() // hears of the death
			s.drain(s.sub)
			s.expectOnlyHonestPublisher()
		})
	}
}
