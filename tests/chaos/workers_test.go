package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/internal/testkit/oracle"
	"github.com/samepage-ipc/samepage/ipc"
)

// worker publishes or subscribes, in ways that it picks at random, until its context ends.
type worker struct {
	ctx     context.Context
	random  *rand.Rand
	journal *oracle.Journal
	id      int
}

func newRandom(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// role makes a child that opens, uses and closes one session after another, until the
// parent sends a line.
func role(useSession func(worker, *ipc.Session) error) func(*testkit.Parent) error {
	return func(p *testkit.Parent) error {
		ctx, finish := context.WithCancel(context.Background())
		go func() {
			p.ReadLine()
			finish()
		}()
		w := worker{ctx: ctx, journal: testkit.Must(oracle.Open(p.Args[1])), id: p.Int(2), random: newRandom(p.Int(3))}
		p.Send("running")
		for ctx.Err() == nil {
			session := ipctest.JoinWith(p, ipc.Config{PoolBytes: 1 << 20})
			if err := errors.Join(useSession(w, session), session.Close()); err != nil {
				return err
			}
		}
		return nil
	}
}

// callsPerSession picks how long a session lasts: short enough, at times, for signals to
// land in opening and closing.
func (w worker) callsPerSession() int { return pick(w.random, 3, 50, 500, 1<<30) }

// largest bounds the size of a payload.
const largest = 128 << 10

func (w worker) runPublisher(session *ipc.Session) error {
	cfg := pick(w.random, []ipc.PublisherConfig{{}, {PoolBytes: 4 * largest}, {Slots: 6, SlotBytes: largest}}...)
	cfg.Exclusive = pick(w.random, false, true)
	pub, err := session.DeclarePublisher(oracle.Key, cfg)
	if err != nil {
		return err
	}
	return errors.Join(w.publish(session, pub, w.callsPerSession()), pick(w.random, pub.End, pub.Close)())
}

// publish makes so many calls. It never gives up on a sample, so a plain FIFO must miss none.
func (w worker) publish(session *ipc.Session, pub *ipc.Publisher, calls int) (err error) {
	writer := w.journal.Writer(w.id)
	priorities := 1 + w.random.IntN(oracle.Priorities)
	puts := w.random.IntN(4) == 0
	for ; calls > 0 && err == nil && w.ctx.Err() == nil; calls-- {
		m := oracle.Message{
			Size:       w.random.IntN(pick(w.random, 256, 256, 256, 1024, 1024, 8<<10, 8<<10, largest)),
			Batch:      pick(w.random, 0, 0, 0, 2, 9),
			Priority:   w.random.IntN(priorities),
			Attachment: pick(w.random, nil, nil, nil, []byte("attached")),
		}
		if puts && m.Batch == 0 {
			err = writer.Put(context.Background(), session, m)
		} else {
			err = writer.Publish(context.Background(), pub, m)
		}
		w.maybeSleep(16)
	}
	return err
}

// maybeSleep sleeps at one call in so many, which lets queues fill up and run dry.
func (w worker) maybeSleep(oneIn int) {
	if w.random.IntN(oneIn) == 0 {
		time.Sleep(time.Duration(w.random.IntN(2000)) * time.Microsecond)
	}
}

func (w worker) runSubscriber(session *ipc.Session) error {
	capacity := pick(w.random, 0, 1, 8, 8, 256, 256)
	fifo := ipc.FIFO(capacity)
	ring := ipc.Ring(capacity)
	cfg := ipc.SubscriberConfig{
		Queue:      pick(w.random, fifo, fifo, ring, ring, fifo.BlockAtMost(0), fifo.BlockAtMost(time.Millisecond)),
		ReportEnds: pick(w.random, false, true),
		Exclusive:  pick(w.random, false, true),
	}
	r, err := w.journal.Subscribe(session, cfg, w.id, cfg.Queue == fifo)
	if err != nil {
		return err
	}
	if err := w.receive(r, w.callsPerSession()); err != nil {
		return err
	}
	return errors.Join(r.Audit(), r.Subscriber.Close(), r.Release(0))
}

// receive makes so many calls, and now and then releases and audits.
func (w worker) receive(r *oracle.Reader, calls int) (err error) {
	for ; calls > 0 && err == nil && w.ctx.Err() == nil; calls-- {
		// What it holds may be what every publisher waits for.
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Millisecond)
		err = r.Receive(ctx, pick(w.random, 0, 0, 4, 16))
		cancel()
		switch {
		case errors.Is(err, context.DeadlineExceeded), errors.Is(err, ipc.ErrHeldLimit):
			err = r.Release(0)
		case err != nil:
		case w.random.IntN(16) == 0:
			err = errors.Join(r.Audit(), r.Release(0))
		default:
			w.maybeSleep(128)
			err = r.Release(1)
		}
	}
	return err
}
