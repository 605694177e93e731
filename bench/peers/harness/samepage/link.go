package main

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/samepage-ipc/samepage/ipc"
)

const (
	streamCapacity = 4096
	batchSize      = 64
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

	sent, received uint64
	loans          [batchSize]ipc.Loan
	samples        [batchSize]ipc.Sample
}

func open(ctx context.Context, j job) *link {
	l := &link{ctx: ctx, bytes: j.bytes, polls: j.mode == "poll"}
	in, out := "echo", "driver"
	if j.driver {
		in, out = out, in
	}
	config := ipc.SubscriberConfig{Exclusive: j.exclusive}
	if j.streams() {
		config.Queue = ipc.FIFO(streamCapacity)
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
	var err error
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

func (l *link) sendBatch(most int) int {
	n, err := l.publisher.LoanBatch(l.ctx, l.bytes, l.loans[:most])
	must(err)
	for i := range n {
		l.sent++
		fill(l.loans[i].Bytes(), l.sent)
	}
	_, err = l.publisher.PublishBatch(l.ctx, l.loans[:n])
	must(err)
	return n
}

func (l *link) receiveBatch(most int) int {
	n, err := l.subscriber.RecvBatch(l.ctx, l.samples[:most])
	must(err)
	for i := range n {
		l.received++
		expect(checked(l.samples[i].Payload()), l.received)
	}
	ipc.ReleaseAll(l.samples[:n])
	return n
}

// words views a payload's first 64 bytes, which ipc aligns.
func words(payload []byte) *[8]uint64 { return (*[8]uint64)(unsafe.Pointer((*[64]byte)(payload))) }

// fill and checked are unrolled, as the other harnesses' compilers do for them.
func fill(payload []byte, v uint64) {
	w := words(payload)
	w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7] = v, v, v, v, v, v, v, v
}

func checked(payload []byte) uint64 {
	w := words(payload)
	v := w[0]
	if (w[1]^v)|(w[2]^v)|(w[3]^v)|(w[4]^v)|(w[5]^v)|(w[6]^v)|(w[7]^v) != 0 {
		panic("a payload is torn")
	}
	return v
}

func expect(got, want uint64) {
	if got != want {
		outOfOrder(got, want)
	}
}

//go:noinline
func outOfOrder(got, want uint64) { must(fmt.Errorf("got message %d in place of %d", got, want)) }
