package bench

import (
	"context"

	"github.com/samepage-ipc/samepage/ipc"
)

const (
	streamCapacity = 4096
	batchSize      = 64
)

// stream sends messages from the driver to the echo, through a FIFO.
type stream struct {
	exclusive, batched bool

	ctx        context.Context
	publisher  *ipc.Publisher
	subscriber *ipc.Subscriber
	messages   uint64
	loans      [batchSize]ipc.Loan
	samples    [batchSize]ipc.Sample
}

func (t stream) open(s *side, subject subject) (_ loop, err error) {
	t.ctx = s.ctx
	send, receive := t.send, t.receive
	if t.batched {
		send, receive = t.sendBatches, t.receiveBatches
	}
	if s.Driver {
		t.publisher, err = s.publisher(subject.name, t.exclusive)
	} else {
		t.subscriber, err = s.session.DeclareSubscriber(subject.name,
			ipc.SubscriberConfig{Queue: ipc.FIFO(streamCapacity), Exclusive: t.exclusive})
	}
	return streamLoop(s, send, receive), err
}

// streamLoop makes the driver's loop last until the echo has read everything.
func streamLoop(s *side, send, receive func(n int) error) loop {
	drained := &s.board.drained
	if s.Driver {
		return func(n int, _ []int64) error {
			if err := send(n); err != nil {
				return err
			}
			s.streams++
			s.await(drained, s.streams)
			return nil
		}
	}
	return func(n int, _ []int64) error {
		if err := receive(n); err != nil {
			return err
		}
		s.streams++
		drained.post(s.streams)
		return nil
	}
}

func (t *stream) send(n int) error {
	for range n {
		t.messages++
		if err := send(t.ctx, t.publisher, touched, t.messages); err != nil {
			return err
		}
	}
	return nil
}

func (t *stream) receive(n int) error {
	for range n {
		sample, err := t.subscriber.Recv(t.ctx)
		if err != nil {
			return err
		}
		t.messages++
		if err := check(sample.Payload(), t.messages); err != nil {
			return err
		}
		sample.Release()
	}
	return nil
}

func (t *stream) sendBatches(n int) error {
	for n > 0 {
		got, err := t.publisher.LoanBatch(t.ctx, touched, t.loans[:min(n, batchSize)])
		if err != nil {
			return err
		}
		for _, loan := range t.loans[:got] {
			t.messages++
			fill(loan.Bytes(), t.messages)
		}
		if _, err := t.publisher.PublishBatch(t.ctx, t.loans[:got]); err != nil {
			return err
		}
		n -= got
	}
	return nil
}

func (t *stream) receiveBatches(n int) error {
	for n > 0 {
		got, err := t.subscriber.RecvBatch(t.ctx, t.samples[:min(n, batchSize)])
		if err != nil {
			return err
		}
		for _, sample := range t.samples[:got] {
			t.messages++
			if err := check(sample.Payload(), t.messages); err != nil {
				return err
			}
		}
		ipc.ReleaseAll(t.samples[:got])
		n -= got
	}
	return nil
}
