package latency

import (
	"context"

	"github.com/samepage-ipc/samepage/ipc"
)

// A pingPong bounces one message between the workers, through the default queue and pool.
type pingPong struct {
	poll      bool // spin on TryRecv, in place of waiting in Recv
	exclusive bool

	ctx        context.Context
	publisher  *ipc.Publisher
	subscriber *ipc.Subscriber
	bytes      int
	trips      uint64 // so far; both messages of a round trip carry its number
}

// open is an opener. Its receiver is a copy, which the returned loop then owns.
func (p pingPong) open(w *worker, s subject) (loop, error) {
	p.ctx = w.ctx
	p.bytes = s.bytes
	pingKey, pongKey := s.name+"/ping", s.name+"/pong"
	if w.config.IsDriver {
		return p.drive, p.declare(w, pingKey, pongKey)
	}
	return p.echo, p.declare(w, pongKey, pingKey)
}

// declare declares the subscriber first, because each worker's publisher waits for the other's.
func (p *pingPong) declare(w *worker, sendKey, receiveKey string) (err error) {
	p.subscriber, err = w.session.DeclareSubscriber(receiveKey, ipc.SubscriberConfig{Exclusive: p.exclusive})
	if err != nil {
		return err
	}
	p.publisher, err = w.declarePublisher(sendKey, p.exclusive)
	return err
}

// drive is the driver's loop. Like echo, it releases a sample only after it has sent the
// next message.
func (p *pingPong) drive(n int, times []int64) (err error) {
	var reply ipc.Sample
	watch := startStopwatch(times)
	for i := range n {
		p.trips++
		if err := publishNumber(p.ctx, p.publisher, p.bytes, p.trips); err != nil {
			return err
		}
		reply.Release()
		reply, err = p.receive()
		if err != nil {
			return err
		}
		watch.lap(i)
	}
	reply.Release()
	return nil
}

// echo is the echo's loop.
func (p *pingPong) echo(n int, _ []int64) error {
	for range n {
		p.trips++
		request, err := p.receive()
		if err != nil {
			return err
		}
		if err := publishNumber(p.ctx, p.publisher, p.bytes, p.trips); err != nil {
			return err
		}
		request.Release()
	}
	return nil
}

// receive waits for the message of the present round trip, and checks its payload.
func (p *pingPong) receive() (sample ipc.Sample, err error) {
	if p.poll {
		for {
			sample, err = p.subscriber.TryRecv()
			if err != ipc.ErrEmpty { //nolint:errorlint // it is never wrapped, and errors.Is would be timed
				break
			}
		}
	} else {
		sample, err = p.subscriber.Recv(p.ctx)
	}
	if err != nil {
		return sample, err
	}
	return sample, checkPayload(sample.Payload(), p.trips)
}

// publishNumber loans a message, fills it with n and publishes it.
func publishNumber(ctx context.Context, publisher *ipc.Publisher, bytes int, n uint64) error {
	loan, err := publisher.Loan(ctx, bytes)
	if err != nil {
		return err
	}
	fillPayload(loan.Bytes(), n)
	_, err = publisher.Publish(ctx, loan)
	return err
}
