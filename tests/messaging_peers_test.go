package tests

import (
	"context"
	"fmt"
	"strconv"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// obedientPublisher publishes what its parent tells it to.
var obedientPublisher = testkit.Role("obedient-publisher", func(p *testkit.Parent) error {
	s := ipctest.Join(p)
	pub := testkit.Must(s.DeclarePublisher(p.Args[1], ipc.PublisherConfig{History: p.Int(2)}))
	p.Send(uint64(pub.Source()))
	for {
		var (
			command, text string
			priority      int
		)
		testkit.Must(fmt.Sscan(p.ReadLine(), &command, &text, &priority))
		switch command {
		case "put":
			p.Send(testkit.Must(pub.Put(context.Background(), []byte(text), ipc.WithPriority(priority))))
		case "end":
			return pub.End()
		default:
			return s.Close()
		}
	}
})

// farPublisher is a publisher in another process.
type farPublisher struct {
	*testkit.Child
	source ipc.Source
}

func (f *fixture) farPublisher(key string, history int) farPublisher {
	f.T.Helper()
	p := farPublisher{Child: f.Start(obedientPublisher, key, history)}
	p.Scan(&p.source)
	return p
}

// put publishes each text, which must reach that many subscribers.
func (p farPublisher) put(reached int, texts ...string) {
	for _, text := range texts {
		p.beginPut(text, 0)
		p.Expect(reached)
	}
}

// beginPut leaves the reply, which is the number reached, unread.
func (p farPublisher) beginPut(text string, priority int) { p.Send("put", text, priority) }

// goes makes the publisher go for that cause, and waits for its process to end.
func (p farPublisher) goes(cause ipc.Cause) {
	if cause == ipc.Died {
		p.Kill()
		return
	}
	p.Send(map[ipc.Cause]string{ipc.Ended: "end", ipc.Closed: "close"}[cause], "-", 0)
	p.Finish()
}

// queuesByName are the queues that a [farSubscriber] can have.
var queuesByName = map[string]ipc.Queue{
	"ring":       ipc.Ring(2),
	"fifo":       ipc.FIFO(2),
	"rendezvous": ipc.FIFO(0),
	"impatient":  ipc.FIFO(2).BlockAtMost(0),
}

// obedientSubscriber answers each line with a sample's payload and its Missed.
var obedientSubscriber = testkit.Role("obedient-subscriber", func(p *testkit.Parent) error {
	sub := testkit.Must(ipctest.Join(p).DeclareSubscriber(p.Args[1], ipc.SubscriberConfig{Queue: queuesByName[p.Args[2]]}))
	p.Send("declared")
	for {
		p.Expect("receive")
		sample := testkit.Must(sub.Recv(context.Background()))
		text, missed := string(sample.Payload()), sample.Missed()
		sample.Release()
		p.Send(text, missed)
	}
})

// farSubscriber is a subscriber in another process.
type farSubscriber struct{ *testkit.Child }

func (f *fixture) farSubscriber(keyExpr, queue string) farSubscriber {
	f.T.Helper()
	s := farSubscriber{f.Start(obedientSubscriber, keyExpr, queue)}
	s.Expect("declared")
	return s
}

func (s farSubscriber) receives(text string, missed int) {
	s.Send("receive")
	s.Expect(text, missed)
}

// putNumbers publishes the numbers from first to last, each reaching that many.
func (f *fixture) putNumbers(pub *ipc.Publisher, first, last, reached int, opts ...ipc.Option) {
	f.T.Helper()
	for i := first; i <= last; i++ {
		f.Put(pub, strconv.Itoa(i), reached, opts...)
	}
}

// putIn publishes text with Session.Put, which must reach that many.
func (f *fixture) putIn(s *ipc.Session, key, text string, want int, opts ...ipc.Option) {
	f.T.Helper()
	reached, err := s.Put(f.Ctx, key, []byte(text), opts...)
	testkit.OK(f.T, err)
	testkit.Equal(f.T, "subscribers reached", reached, want)
}

// stuckPut returns a Put that is waiting. If it succeeds it must reach that many.
func (f *fixture) stuckPut(ctx context.Context, pub *ipc.Publisher, text string, want int, opts ...ipc.Option) testkit.Pending {
	f.T.Helper()
	return testkit.Blocked(ctx, f.T, func(ctx context.Context) error {
		reached, err := pub.Put(ctx, []byte(text), opts...)
		if reached != want {
			return fmt.Errorf("%q reached %d, want %d; the error was %q", text, reached, want, fmt.Sprint(err))
		}
		return err
	})
}

// stuckRecv returns a Recv that is waiting. If it succeeds it must get that text.
func (f *fixture) stuckRecv(sub *ipc.Subscriber, want string) testkit.Pending {
	f.T.Helper()
	return testkit.Blocked(f.Ctx, f.T, func(ctx context.Context) error { return receiveText(ctx, sub, want) })
}

func receiveText(ctx context.Context, sub *ipc.Subscriber, want string) error {
	sample, err := sub.Recv(ctx)
	defer sample.Release()
	if err == nil && string(sample.Payload()) != want {
		return fmt.Errorf("received %q, want %q", sample.Payload(), want)
	}
	return err
}

// await waits for samples with these payloads, in order, and releases them.
func (f *fixture) await(sub *ipc.Subscriber, texts ...string) {
	f.T.Helper()
	for _, text := range texts {
		testkit.OK(f.T, receiveText(f.Ctx, sub, text))
	}
}

// expectOnly is expect, with nothing left over.
func (f *fixture) expectOnly(sub *ipc.Subscriber, texts ...string) {
	f.T.Helper()
	f.Expect(sub, texts...)
	f.ExpectEmpty(sub)
}

// expectTally checks the three counts that add up to what was published.
func (f *fixture) expectTally(sub *ipc.Subscriber, received, missed, waiting int) {
	f.T.Helper()
	s := sub.Stats()
	testkit.Equal(f.T, "received, missed and waiting",
		[3]int{int(s.Received), int(s.Missed), s.Waiting}, [3]int{received, missed, waiting})
}
