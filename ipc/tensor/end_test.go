package tensor_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{"publisher": obeyingPublisher, "corrupter": corrupter})
}

func obeyingPublisher(p *testkit.Parent) error {
	session := testkit.Must(ipc.Open(ipc.Config{Dir: p.Args[0]}))
	pub := testkit.Must(tensor.DeclarePublisher(session, key, reporting))
	for frame := uint64(1); ; p.Send("done") {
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
	}
}

type child struct{ *testkit.Child }

func (f *fixture) start(role string) child { return child{testkit.Start(f.TB, role, f.dir)} }

func (c child) do(commands ...string) {
	for _, command := range commands {
		c.Send(command)
		c.Expect("done")
	}
}

func TestOnlyEndLooksLikeAnEnd(t *testing.T) {
	for name, c := range map[string]struct {
		leave func(child)
		cause ipc.Cause
	}{
		"End":           {func(c child) { c.do("end") }, ipc.Ended},
		"End and crash": {func(c child) { c.do("end"); c.Kill() }, ipc.Ended},
		"Close":         {func(c child) { c.do("close") }, ipc.Closed},
		"Session.Close": {func(c child) { c.do("close session") }, ipc.Closed},
		"exit":          {func(c child) { c.Send("exit"); c.Finish() }, ipc.Died},
		"crash":         {func(c child) { c.Kill() }, ipc.Died},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			sub, publisher := f.subscriber(ipc.FIFO(2)), f.start("publisher")
			publisher.do("emit", "report", "emit")
			c.leave(publisher)
			f.expectFrame(sub, 1)
			last := f.recv(sub)
			_, err := sub.Recv(f.ctx)
			testkit.Equal(t, "io.EOF", errors.Is(err, io.EOF), c.cause == ipc.Ended)
			testkit.Equal(t, "ErrDisconnected", errors.Is(err, ipc.ErrDisconnected), c.cause != ipc.Ended)
			end, _ := errors.AsType[*ipc.EndError](err)
			testkit.Equal(t, "end", *end, ipc.EndError{Key: key, Source: last.Source(), Cause: c.cause})
			ok(t, sub.Close())
			testkit.Equal(t, "elements", [2]uint64(testkit.Must(tensor.Elements[uint64](last.Tensor()))), [2]uint64{2, 7})
		})
	}
}

func TestSilenceIsNotAnEnd(t *testing.T) {
	f := newFixture(t)
	sub, publisher := f.subscriber(ipc.Queue{}), f.start("publisher")
	publisher.do("emit")
	publisher.Stop()
	f.expectFrame(sub, 1)
	is(t, errOf(sub.TryRecv()), ipc.ErrEmpty)
}

func TestEndDisplacesNoTensor(t *testing.T) {
	f := newFixture(t)
	sub, publisher := f.subscriber(ipc.Ring(1)), f.start("publisher")
	publisher.do("emit", "emit", "emit", "report", "end")
	publisher.Kill()
	last := f.recv(sub)
	testkit.Equal(t, "frame", last.Metadata().FrameID, 3)
	testkit.Equal(t, "Missed", last.Missed(), 2)
	is(t, errOf(sub.Recv(f.ctx)), io.EOF)
}

func (f *fixture) expectClosed(p *tensor.Publisher) {
	f.Helper()
	for _, err := range []error{
		errOf(p.Loan(small)), errOf(p.WaitLoan(f.ctx, small)), errOf(p.CaptureTime(1)),
		errOf(p.EmitCopy(f.ctx, tensor.Tensor{Layout: small, Data: make([]byte, 4)}, 0, tensor.EmitOptions{})),
		p.ReportClockHealth(healthy), p.UpdateConnections(), p.WaitSubscribers(f.ctx, 1), p.End(),
	} {
		is(f, err, ipc.ErrClosed)
	}
	testkit.Equal(f, "HasSubscribers", p.HasSubscribers(), false)
	ok(f, p.Close())
}

func TestEndAndCloseUseUpThePublisher(t *testing.T) {
	f := newFixture(t)
	f.subscriber(ipc.Queue{})
	for _, finish := range []func(*tensor.Publisher) error{(*tensor.Publisher).End, (*tensor.Publisher).Close} {
		pub := f.publisher(reporting)
		ok(t, finish(pub))
		f.expectClosed(pub)
	}
}

func TestTransferMovesTheStream(t *testing.T) {
	f := newFixture(t)
	old, sub := f.publisher(reporting), f.subscriber(ipc.Queue{})
	f.emit(old, 1)
	kept, refused := f.loan(old, small), f.loan(old, small)
	pub := old.Transfer()
	f.expectClosed(old)
	f.expectClosed(old.Transfer())
	is(t, errOf(old.Emit(f.ctx, refused, tensor.EmitOptions{})), ipc.ErrClosed)

	ok(t, errOf(pub.Emit(f.ctx, kept, tensor.EmitOptions{FrameID: 2})))
	ok(t, pub.ReportClockHealth(lockLost))
	ok(t, pub.End())
	f.expectFrame(sub, 1)
	testkit.Equal(t, "Sequence", f.expectFrame(sub, 2).Sequence, 2)
	f.expectHealth(sub, key, lockLost)
	is(t, errOf(sub.Recv(f.ctx)), io.EOF)
}

func TestHasSubscribersFollowsConnections(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(reporting)
	testkit.Equal(t, "before", pub.HasSubscribers(), false)
	is(t, pub.WaitSubscribers(ended(), 1), context.Canceled)
	sub := f.subscriber(ipc.Queue{})
	ok(t, pub.UpdateConnections())
	testkit.Equal(t, "during", pub.HasSubscribers(), true)
	ok(t, pub.WaitSubscribers(f.ctx, 1))
	ok(t, sub.Close())
	ok(t, pub.UpdateConnections())
	testkit.Equal(t, "after", pub.HasSubscribers(), false)
}

func TestNothingLeaks(t *testing.T) {
	testkit.NoLeaks(t)
	f := newFixture(t)
	sub := f.subscriber(ipc.Queue{})
	cycle := func(cfg tensor.PublisherConfig) {
		pub := f.publisher(cfg)
		f.emit(pub, 1)
		ok(t, pub.End())
		f.expectFrame(sub, 1)
		is(t, errOf(sub.Recv(f.ctx)), io.EOF)
	}
	cycle(reporting)
	before := testkit.Count()
	for range 10 {
		cycle(reporting)
		cycle(tensor.PublisherConfig{})
	}
	testkit.Settle(t, before)
}
