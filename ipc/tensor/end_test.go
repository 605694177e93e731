package tensor_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// publisherRole carries out one command a line, and answers each with "done".
var publisherRole = testkit.Role("publisher", func(p *testkit.Parent) error {
	session := ipctest.Join(p)
	pub := testkit.Must(tensor.DeclarePublisher(session, key, reporting))
	frame := uint64(1)
	for {
		switch p.ReadLine() {
		case "emit":
			source := testkit.Must(tensor.FromSlice([]uint64{frame, 7}, 2))
			testkit.Must(pub.EmitCopy(context.Background(), source, 0, tensor.EmitOptions{FrameID: frame}))
			frame++
		case "report":
			testkit.Check(pub.ReportClockHealth(lockLost))
		case "end":
			testkit.Check(pub.End())
		case "close":
			testkit.Check(pub.Close())
		case "close session":
			testkit.Check(session.Close())
		case "exit":
			return nil
		}
		p.Send("done")
	}
})

// remotePublisher is a child that runs [publisherRole].
type remotePublisher struct{ *testkit.Child }

func (f *fixture) remotePublisher() remotePublisher { return remotePublisher{f.Start(publisherRole)} }

func (c remotePublisher) do(commands ...string) {
	for _, command := range commands {
		c.Send(command)
		c.Expect("done")
	}
}

func TestOnlyEndLooksLikeAnEnd(t *testing.T) {
	for name, c := range map[string]struct {
		leave func(remotePublisher)
		cause ipc.Cause
	}{
		"End":           {func(c remotePublisher) { c.do("end") }, ipc.Ended},
		"End and crash": {func(c remotePublisher) { c.do("end"); c.Kill() }, ipc.Ended},
		"Close":         {func(c remotePublisher) { c.do("close") }, ipc.Closed},
		"Session.Close": {func(c remotePublisher) { c.do("close session") }, ipc.Closed},
		"exit":          {func(c remotePublisher) { c.Send("exit"); c.Finish() }, ipc.Died},
		"crash":         {func(c remotePublisher) { c.Kill() }, ipc.Died},
	} {
		t.Run(name, func(t *testing.T) {
			f := newParallelFixture(t)
			sub := f.subscriber(ipc.FIFO(2))
			publisher := f.remotePublisher()
			publisher.do("emit", "report", "emit")
			c.leave(publisher)
			f.expectFrame(sub, 1)
			last := f.recv(sub)
			_, err := sub.Recv(f.Ctx)
			testkit.Equal(t, "io.EOF", errors.Is(err, io.EOF), c.cause == ipc.Ended)
			testkit.Equal(t, "ErrDisconnected", errors.Is(err, ipc.ErrDisconnected), c.cause != ipc.Ended)
			end, _ := errors.AsType[*ipc.EndError](err)
			testkit.Equal(t, "end", *end, ipc.EndError{Key: key, Source: last.Source(), Cause: c.cause})
			testkit.OK(t, sub.Close())
			testkit.Equal(t, "elements", [2]uint64(testkit.Must(tensor.Elements[uint64](last.Tensor()))), [2]uint64{2, 7})
		})
	}
}

func TestSilenceIsNotAnEnd(t *testing.T) {
	f := newFixture(t)
	sub := f.subscriber(ipc.Queue{})
	publisher := f.remotePublisher()
	publisher.do("emit")
	publisher.Stop()
	f.expectFrame(sub, 1)
	testkit.Is(t, testkit.ErrOf(sub.TryRecv()), ipc.ErrEmpty)
}

func TestEndDisplacesNoTensor(t *testing.T) {
	f := newFixture(t)
	sub := f.subscriber(ipc.Ring(1))
	publisher := f.remotePublisher()
	publisher.do("emit", "emit", "emit", "report", "end")
	publisher.Kill()
	last := f.recv(sub)
	testkit.Equal(t, "frame", last.Metadata().FrameID, 3)
	testkit.Equal(t, "Missed", last.Missed(), 2)
	testkit.Is(t, testkit.ErrOf(sub.Recv(f.Ctx)), io.EOF)
}

// expectClosed checks that every method of a publisher treats it as closed.
func (f *fixture) expectClosed(p *tensor.Publisher) {
	f.T.Helper()
	for _, err := range []error{
		testkit.ErrOf(p.Loan(small)),
		testkit.ErrOf(p.WaitLoan(f.Ctx, small)),
		testkit.ErrOf(p.CaptureTime(1)),
		testkit.ErrOf(p.EmitCopy(f.Ctx, tensor.Tensor{Layout: small, Data: make([]byte, 4)}, 0, tensor.EmitOptions{})),
		p.ReportClockHealth(healthy),
		p.UpdateConnections(),
		p.WaitSubscribers(f.Ctx, 1),
		p.End(),
	} {
		testkit.Is(f.T, err, ipc.ErrClosed)
	}
	testkit.Equal(f.T, "HasSubscribers", p.HasSubscribers(), false)
	testkit.OK(f.T, p.Close())
}

func TestEndAndCloseUseUpThePublisher(t *testing.T) {
	f := newFixture(t)
	f.subscriber(ipc.Queue{})
	for _, finish := range []func(*tensor.Publisher) error{(*tensor.Publisher).End, (*tensor.Publisher).Close} {
		pub := f.publisher(reporting)
		testkit.OK(t, finish(pub))
		f.expectClosed(pub)
	}
}

func TestTransferMovesTheStream(t *testing.T) {
	f := newFixture(t)
	old := f.publisher(reporting)
	sub := f.subscriber(ipc.Queue{})
	f.emit(old, 1)
	kept, refused := f.loan(old, small), f.loan(old, small)
	pub := old.Transfer()
	f.expectClosed(old)
	f.expectClosed(old.Transfer())
	testkit.Is(t, testkit.ErrOf(old.Emit(f.Ctx, refused, tensor.EmitOptions{})), ipc.ErrClosed)

	testkit.OK(t, testkit.ErrOf(pub.Emit(f.Ctx, kept, tensor.EmitOptions{FrameID: 2})))
	testkit.OK(t, pub.ReportClockHealth(lockLost))
	testkit.OK(t, pub.End())
	f.expectFrame(sub, 1)
	testkit.Equal(t, "Sequence", f.expectFrame(sub, 2).Sequence, 2)
	f.expectHealth(sub, key, lockLost)
	testkit.Is(t, testkit.ErrOf(sub.Recv(f.Ctx)), io.EOF)
}

func TestHasSubscribersFollowsConnections(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(reporting)
	testkit.Equal(t, "before", pub.HasSubscribers(), false)
	testkit.Is(t, pub.WaitSubscribers(testkit.Cancelled(), 1), context.Canceled)
	sub := f.subscriber(ipc.Queue{})
	testkit.OK(t, pub.UpdateConnections())
	testkit.Equal(t, "during", pub.HasSubscribers(), true)
	testkit.OK(t, pub.WaitSubscribers(f.Ctx, 1))
	testkit.OK(t, sub.Close())
	testkit.OK(t, pub.UpdateConnections())
	testkit.Equal(t, "after", pub.HasSubscribers(), false)
}

func TestNothingLeaks(t *testing.T) {
	f := newFixture(t)
	sub := f.subscriber(ipc.Queue{})
	cycle := func(cfg tensor.PublisherConfig) {
		pub := f.publisher(cfg)
		f.emit(pub, 1)
		testkit.OK(t, pub.End())
		f.expectFrame(sub, 1)
		testkit.Is(t, testkit.ErrOf(sub.Recv(f.Ctx)), io.EOF)
	}
	cycle(reporting)
	before := testkit.Count()
	for range 10 {
		cycle(reporting)
		cycle(tensor.PublisherConfig{})
	}
	testkit.Settle(t, before)
}
