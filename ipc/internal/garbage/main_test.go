// Package garbage_test has child processes speak the shared formats badly, and
// checks that honest sessions cut them off and carry on.
package garbage_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ring"
	"github.com/samepage-ipc/samepage/shm"
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{"publisher": playPublisher, "subscriber": playSubscriber, "declarer": playDeclarer})
}

const (
	key       = "garbage/key"
	rogueName = "rogue"
	capacity  = 8
	page      = 4096

	seeds  = 8
	rounds = 24
)

// Places in a link, from docs/format.md.
const (
	publisherStateAt = 0
	laneCountAt      = 4
	flagsRaisedAt    = 16
	drainRaceAt      = 260
	laneAt           = 4096

	// Within a queue.
	magicAt    = 0
	versionAt  = 4
	capacityAt = 8
	slotSizeAt = 12
	tailAt     = 128
	slotsAt    = 512

	slotBytes = 16

	runBytes = 64
	blockAt  = 44 // within a run
)

var linkFormat = shm.Format{Name: "samepage/link", Version: 2}

// memory is a rogue's own mapping of its link.
type memory []byte

// closers is what a rogue must close if it runs in the test's own process.
type closers []func()

func (b *closers) add(c io.Closer) { *b = append(*b, func() { _ = c.Close() }) }

func (b *closers) closeAll() {
	for _, closeOne := range slices.Backward(*b) {
		closeOne()
	}
}

func (b *closers) mapLink(file *os.File) memory {
	segment := testkit.Must(shm.Attach(file, linkFormat, shm.ReadWrite))
	b.add(segment)
	return segment.Bytes()
}

func (m memory) put32(at int, value uint32) { binary.NativeEndian.PutUint32(m[at:], value) }
func (m memory) put64(at int, value uint64) { binary.NativeEndian.PutUint64(m[at:], value) }

func slotAt(position int) int { return laneAt + slotsAt + position*slotBytes }

// returnsAt returns where the first lane's returns are.
func returnsAt(kind link.Kind) int {
	if kind == link.FIFO {
		return laneAt + roundUp(fifo.Size[link.Entry](capacity))
	}
	return laneAt + roundUp(ring.Size[link.Entry](capacity))
}

// runsAt returns where the first lane's run headers are.
func runsAt(config link.LaneConfig) int {
	return returnsAt(config.Kind) + roundUp(fifo.Size[link.Return](config.ReturnCapacity))
}

func roundUp(n int) int { return (n + 127) &^ 127 }

// scribble changes one word of the header, of the first runs, or of the start of a queue.
func (m memory) scribble(random *rand.Rand, runs int, queues ...int) {
	queue := queues[random.IntN(len(queues))]
	at := [...]int{
		random.IntN(512), queue + random.IntN(32), queue + tailAt, queue + slotsAt + random.IntN(capacity*slotBytes),
		runs + random.IntN(rounds*runBytes),
	}[random.IntN(5)] &^ 3
	old := binary.NativeEndian.Uint32(m[at:])
	m.put32(at, [...]uint32{0, old + 1, old - 1, random.Uint32N(70), 1 << random.IntN(32), random.Uint32()}[random.IntN(6)])
}

func randomize(b []byte, random *rand.Rand) {
	for i := range b {
		b[i] = byte(random.Uint32())
	}
}

// enter gives the rogue a session directory in a domain.
func (b *closers) enter(dir string) (*domain.Domain, *domain.SessionDir) {
	d := testkit.Must(domain.Open(dir))
	sessionDir := testkit.Must(d.Enter(rogueName))
	b.add(sessionDir.Control)
	*b = append(*b, sessionDir.Leave)
	return d, sessionDir
}

// acceptLink gives use the first link that waits at a session directory.
func (b *closers) acceptLink(sessionDir *domain.SessionDir, kind link.Kind, use func(*socket.Conn, []byte, []*os.File) error) {
	conn := testkit.Must(sessionDir.Listeners[domain.SocketFor(kind)].Accept())
	*b = append(*b, conn.Close)
	testkit.Check(new(socket.Receiver).Receive(conn, func(message []byte, files []*os.File) error {
		return use(conn, message, files)
	}))
}

// victim is an honest session in a private domain, with its log.
type victim struct {
	*ipc.Session
	t   *testing.T
	dir string

	mu  sync.Mutex
	log bytes.Buffer
}

func newVictim(t *testing.T) *victim {
	v := &victim{t: t, dir: t.TempDir()}
	v.Session = testkit.Must(ipc.Open(ipc.Config{Dir: v.dir, Logger: slog.New(slog.NewTextHandler(v, nil))}))
	t.Cleanup(func() { testkit.OK(t, v.Close()) })
	return v
}

func (v *victim) Write(line []byte) (int, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.log.Write(line)
}

func (v *victim) logged(words ...string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, word := range words {
		if !strings.Contains(v.log.String(), word) {
			return false
		}
	}
	return true
}

func (v *victim) awaitLog(words ...string) {
	v.t.Helper()
	testkit.Eventually(v.t, func() bool { return v.logged(words...) })
}

func (v *victim) publisher() *ipc.Publisher {
	return testkit.Must(v.DeclarePublisher(key, ipc.PublisherConfig{PoolBytes: 64 * page}))
}

func (v *victim) subscriber(kind link.Kind) *ipc.Subscriber {
	queue := map[link.Kind]ipc.Queue{link.Ring: ipc.Ring(capacity), link.FIFO: ipc.FIFO(capacity), link.Rendezvous: ipc.FIFO(0)}[kind]
	sub := testkit.Must(v.DeclareSubscriber(key, ipc.SubscriberConfig{Queue: queue}))
	v.t.Cleanup(func() { testkit.OK(v.t, sub.Close()) })
	return sub
}

func payload(n byte) []byte { return bytes.Repeat([]byte{n}, page) }

// relay publishes a sample without waiting, checks that it is the next that an
// honest subscriber gets, and returns how the publish fared.
func (v *victim) relay(pub *ipc.Publisher, sub *ipc.Subscriber, n byte) error {
	v.t.Helper()
	l, err := pub.TryLoan(page)
	testkit.OK(v.t, err)
	copy(l.Bytes(), payload(n))
	_, outcome := pub.TryPublish(l)
	sample, err := sub.TryRecv()
	testkit.OK(v.t, err)
	defer sample.Release()
	testkit.Equal(v.t, "the honest payload is intact", bytes.Equal(sample.Payload(), payload(n)), true)
	return outcome
}

// drain takes and reads whatever comes, until nothing does.
func (v *victim) drain(sub *ipc.Subscriber) (samples int) {
	v.t.Helper()
	for deadline := time.Now().Add(testkit.Timeout); time.Now().Before(deadline); samples++ {
		sample, err := sub.TryRecv()
		if errors.Is(err, ipc.ErrEmpty) {
			return samples
		}
		testkit.OK(v.t, err)
		_, _ = bytes.Clone(sample.Payload()), bytes.Clone(sample.Attachment())
		sample.Release()
	}
	v.t.Fatal("the samples never end")
	return samples
}
