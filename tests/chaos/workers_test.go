package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/oracle"
	"github.com/samepage-ipc/samepage/ipc"
)

// worker publishes or subscribes, as its dice decide, until its context ends.
type worker struct {
	ctx  context.Context
	dice *rand.Rand
	book *oracle.Book
	seat int
}

func newDice(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

// role makes a child that lives one life after another, each in a new session,
// until the parent sends a line.
func role(life func(worker, *ipc.Session) error) func(*testkit.Parent) error {
	return func(p *testkit.Parent) error {
		ctx, finish := context.WithCancel(context.Background())
		go func() {
			p.ReadLine()
			finish()
		}()
		w := worker{ctx, newDice(p.Int(3)), testkit.Must(oracle.Open(p.Args[1])), p.Int(2)}
		p.Send("running")
		for ctx.Err() == nil {
			session := testkit.Must(ipc.Open(ipc.Config{Dir: p.Args[0], PoolBytes: 1 << 20}))
			if err := errors.Join(life(w, session), session.Close()); err != nil {
				return err
			}
		}
		return nil
	}
}

// lifeSpan is a number of calls: short enough, at times, for signals to land in
// opening and closing.
func (w worker) lifeSpan() int { return pick(w.dice, 3, 50, 500, 1<<30) }

const largest = 128 << 10

func (w worker) publisherLife(session *ipc.Session) error {
	cfg := pick(w.dice, ipc.PublisherConfig{}, ipc.PublisherConfig{PoolBytes: 4 * largest}, ipc.PublisherConfig{Slots: 6, SlotBytes: largest})
	cfg.Exclusive = pick(w.dice, false, true)
	pub, err := session.DeclarePublisher(oracle.Key, cfg)
	if err != nil {
		return err
	}
	return errors.Join(w.publish(session, pub, w.lifeSpan()), pick(w.dice, pub.End, pub.Close)())
}

// publish never gives up on a sample, so that a plain FIFO has no excuse for a miss.
func (w worker) publish(session *ipc.Session, pub *ipc.Publisher, calls int) (err error) {
	author, priorities, puts := w.book.Author(w.seat), 1+w.dice.IntN(oracle.Priorities), w.dice.IntN(4) == 0
	for ; calls > 0 && err == nil && w.ctx.Err() == nil; calls-- {
		m := oracle.Message{
			Size:       w.dice.IntN(pick(w.dice, 256, 256, 256, 1024, 1024, 8<<10, 8<<10, largest)),
			Batch:      pick(w.dice, 0, 0, 0, 2, 9),
			Priority:   w.dice.IntN(priorities),
			Attachment: pick(w.dice, nil, nil, nil, []byte("attached")),
		}
		if puts && m.Batch == 0 {
			err = author.Put(context.Background(), session, m)
		} else {
			err = author.Publish(context.Background(), pub, m)
		}
		w.dawdle(16)
	}
	return err
}

// dawdle lets queues fill up and run dry.
func (w worker) dawdle(oneIn int) {
	if w.dice.IntN(oneIn) == 0 {
		time.Sleep(time.Duration(w.dice.IntN(2000)) * time.Microsecond)
	}
}

func (w worker) subscriberLife(session *ipc.Session) error {
	capacity := pick(w.dice, 0, 1, 8, 8, 256, 256)
	fifo := ipc.FIFO(capacity)
	cfg := ipc.SubscriberConfig{
		Queue:      pick(w.dice, fifo, fifo, ipc.Ring(capacity), ipc.Ring(capacity), fifo.BlockAtMost(0), fifo.BlockAtMost(time.Millisecond)),
		ReportEnds: pick(w.dice, false, true),
		Exclusive:  pick(w.dice, false, true),
	}
	r, err := w.book.Subscribe(session, cfg, w.seat, cfg.Queue == fifo)
	if err != nil {
		return err
	}
	if err := w.receive(r, w.lifeSpan()); err != nil {
		return err
	}
	return errors.Join(r.Audit(), r.Subscriber.Close(), r.Release(0))
}

func (w worker) receive(r *oracle.Reader, calls int) (err error) {
	for ; calls > 0 && err == nil && w.ctx.Err() == nil; calls-- {
		// What it holds may be what every publisher waits for.
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Millisecond)
		err = r.Receive(ctx, pick(w.dice, 0, 0, 4, 16))
		cancel()
		switch {
		case errors.Is(err, context.DeadlineExceeded), errors.Is(err, ipc.ErrHeldLimit):
			err = r.Release(0)
		case err != nil:
		case w.dice.IntN(16) == 0:
			err = errors.Join(r.Audit(), r.Release(0))
		default:
			w.dawdle(128)
			err = r.Release(1)
		}
	}
	return err
}
