package main

import (
	"context"
	"errors"

	"github.com/samepage-ipc/samepage/bench/peers/traffic"
	"github.com/samepage-ipc/samepage/ipc"
)

const (
	capacity  = 4096 // of the queue, where the default one could lose a message
	batchSize = 64
)

// link is one side's publisher and subscribers. Any error ends the process.
type link struct {
	ctx        context.Context
	bytes      int
	polls      bool
	sessions   []*ipc.Session
	publisher  *ipc.Publisher
	subscriber *ipc.Subscriber
	extra      []*ipc.Subscriber // each in a session of its own
	held       ipc.Sample

	shapes *traffic.Sequence
	keys   []string

	sent, received uint64
	loans          [batchSize]ipc.Loan
	samples        [batchSize]ipc.Sample
}

func open(ctx context.Context, j job) *link {
	l := &link{ctx: ctx, bytes: j.bytes}
	in, out := "echo", "driver"
	if j.driver {
		in, out = out, in
	}
	config := ipc.SubscriberConfig{Exclusive: j.exclusive}
	if j.streams() {
		config.Queue = ipc.FIFO(capacity)
	} else if j.mode == "paced20k" {
		config.Queue = ipc.Ring(capacity)
	}
	var err error
	if j.mode == "mixed" || j.mode == "keyed" {
		l.shapes, err = traffic.Read(j.dir)
		must(err)
	}
	if j.mode == "keyed" {
		for number := range traffic.Keys {
			l.keys = append(l.keys, traffic.Key(number))
		}
		// Only the stream has keys, and not its answer.
		if j.driver {
			out += "/**"
		} else {
			in += "/**"
		}
	}
	subscribe := func() *ipc.Subscriber {
		session, err := ipc.Open(ipc.Config{Dir: j.dir})
		must(err)
		l.sessions = append(l.sessions, session)
		subscriber, err := session.DeclareSubscriber(in, config)
		must(err)
		return subscriber
	}
	l.subscriber = subscribe()
	for !j.driver && len(l.sessions) < j.subscribers {
		l.extra = append(l.extra, subscribe())
	}
	l.publisher, err = l.sessions[0].DeclarePublisher(out, ipc.PublisherConfig{Exclusive: j.exclusive})
	must(err)
	return l
}

func (l *link) close() {
	l.held.Release()
	for _, session := range l.sessions {
		must(session.Close())
	}
}

func (l *link) send(value uint64) {
	loan, err := l.publisher.Loan(l.ctx, l.bytes)
	must(err)
	fill(loan.Bytes(), value)
	_, err = l.publisher.Publish(l.ctx, loan)
	must(err)
}

func (l *link) sendNext() {
	l.sent++
	l.send(l.sent)
}

// receive returns the value that the next payload repeats.
func (l *link) receive() uint64 {
	l.held.Release()
	var err error
	if l.polls {
		for {
			if l.held, err = l.subscriber.TryRecv(); err != ipc.ErrEmpty { //nolint:errorlint // it is returned bare
				break
			}
		}
	} else {
		l.held, err = l.subscriber.Recv(l.ctx)
	}
	must(err)
	return checked(l.held.Payload())
}

// skip polls for the next message, and does not look at it.
func (l *link) skip() {
	sample, err := l.subscriber.TryRecv()
	for errors.Is(err, ipc.ErrEmpty) {
		sample, err = l.subscriber.TryRecv()
	}
	must(err)
	sample.Release()
	l.received++
}

func (l *link) receiveNext() {
	l.received++
	expect(l.receive(), l.received)
	for _, subscriber := range l.extra {
		sample, err := subscriber.Recv(l.ctx)
		must(err)
		expect(checked(sample.Payload()), l.received)
		sample.Release()
	}
}
