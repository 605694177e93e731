package latency

import (
	"context"

	"github.com/samepage-ipc/samepage/ipc"
)

const (
	streamCapacity = 4096
	batchSize      = 64
)

// A stream sends messages from the driver to the echo, through a FIFO.
type stream struct {
	exclusive, batched bool

	ctx        context.Context
	publisher  *ipc.Publisher
	subscriber *ipc.Subscriber
	messages   uint64 // sent or received by this worker
	loans      [batchSize]ipc.Loan
	samples    [batchSize]ipc.Sample
}

// open is an opener. Its receiver is a copy, which the returned loop then owns.
func (s stream) open(w *worker, subject subject) (_ loop, err error) {
	s.ctx = w.ctx
	send, receive := s.send, s.receive
	if s.batched {
		send, receive = s.sendBatches, s.receiveBatches
	}
	if w.config.IsDriver {
		s.publisher, err = w.declarePublisher(subject.name, s.exclusive)
	} else {
		s.subscriber, err = w.session.DeclareSubscriber(subject.name,
			ipc.SubscriberConfig{Queue: ipc.FIFO(streamCapacity), Exclusive: s.exclusive})
	}
	return streamLoop(w, send, receive), err
}

// streamLoop returns a worker's loop for a one-way stream. The driver's lasts until the echo
// has read every message.
func streamLoop(w *worker, send, receive func(n int) error) loop {
	drained := &w.control.drained
	if w.config.IsDriver {
		return func(n int, _ []int64) error {
			if err := send(n); err != nil {
				return err
			}
			w.streamNumber++
			w.await(drained, w.streamNumber)
			return nil
		}
	}
	return func(n int, _ []int64) error {
		if err := receive(n); err != nil {
			return err
		}
		w.streamNumber++
		drained.advanceTo(w.streamNumber)
		return nil
	}
}

func (s *stream) send(n int) error {
	for range n {
		s.messages++
		if err := publishNumber(s.ctx, s.publisher, touchedBytes, s.messages); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) receive(n int) error {
	for range n {
		sample, err := s.subscriber.Recv(s.ctx)
		if err != nil {
			return err
		}
		s.messages++
		if err := checkPayload(sample.Payload(), s.messages); err != nil {
			return err
		}
		sample.Release()
	}
	return nil
}

func (s *stream) sendBatches(n int) error {
	for n > 0 {
		got, err := s.publisher.LoanBatch(s.ctx, touchedBytes, s.loans[:min(n, batchSize)])
		if err != nil {
			return err
		}
		for _, loan := range s.loans[:got] {
			s.messages++
			fillPayload(loan.Bytes(), s.messages)
		}
		if _, err := s.publisher.PublishBatch(s.ctx, s.loans[:got]); err != nil {
			return err
		}
		n -= got
	}
	return nil
}

func (s *stream) receiveBatches(n int) error {
	for n > 0 {
		got, err := s.subscriber.RecvBatch(s.ctx, s.samples[:min(n, batchSize)])
		if err != nil {
			return err
		}
		for _, sample := range s.samples[:got] {
			s.messages++
			if err := checkPayload(sample.Payload(), s.messages); err != nil {
				return err
			}
		}
		ipc.ReleaseAll(s.samples[:got])
		n -= got
	}
	return nil
}
