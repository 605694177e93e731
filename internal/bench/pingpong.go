package bench

import (
	"context"

	"github.com/samepage-ipc/samepage/ipc"
)

// pingPong bounces one message between the sides, through the default queue and pool.
type pingPong struct {
	poll, exclusive bool

	ctx        context.Context
	publisher  *ipc.Publisher
	subscriber *ipc.Subscriber
	bytes      int
	trips      uint64
}

func (p pingPong) open(s *side, subject subject) (_ loop, err error) {
	p.ctx, p.bytes = s.ctx, subject.bytes
	out, in, run := "/pong", "/ping", p.echo
	if s.Driver {
		out, in, run = in, out, p.drive
	}
	if p.subscriber, err = s.session.DeclareSubscriber(subject.name+in, ipc.SubscriberConfig{Exclusive: p.exclusive}); err != nil {
		return nil, err
	}
	p.publisher, err = s.publisher(subject.name+out, p.exclusive)
	return run, err
}

// drive mirrors echo: each releases a sample after it has sent the next one.
func (p *pingPong) drive(n int, times []int64) (err error) {
	var reply ipc.Sample
	laps := startLaps(times)
	for i := range n {
		p.trips++
		if err = send(p.ctx, p.publisher, p.bytes, p.trips); err != nil {
			return err
		}
		reply.Release()
		if reply, err = p.receive(); err != nil {
			return err
		}
		laps.mark(i)
	}
	reply.Release()
	return nil
}

func (p *pingPong) echo(n int, _ []int64) error {
	for range n {
		p.trips++
		request, err := p.receive()
		if err != nil {
			return err
		}
		if err := send(p.ctx, p.publisher, p.bytes, p.trips); err != nil {
			return err
		}
		request.Release()
	}
	return nil
}

func (p *pingPong) receive() (sample ipc.Sample, err error) {
	if p.poll {
		for {
			if sample, err = p.subscriber.TryRecv(); err != ipc.ErrEmpty { //nolint:errorlint // it is returned bare
				break
			}
		}
	} else {
		sample, err = p.subscriber.Recv(p.ctx)
	}
	if err != nil {
		return sample, err
	}
	return sample, check(sample.Payload(), p.trips)
}

// send loans, fills and publishes one message.
func send(ctx context.Context, publisher *ipc.Publisher, bytes int, n uint64) error {
	loan, err := publisher.Loan(ctx, bytes)
	if err != nil {
		return err
	}
	fill(loan.Bytes(), n)
	_, err = publisher.Publish(ctx, loan)
	return err
}
