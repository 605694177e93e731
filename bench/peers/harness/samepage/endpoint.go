package main

import (
	"context"
	"errors"

	"github.com/samepage-ipc/samepage/bench/peers/traffic"
	"github.com/samepage-ipc/samepage/ipc"
)

const (
	queueCapacity = 4096 // for modes in which the default queue could lose a message
	batchSize     = 64
)

// endpoint is one side's publisher and subscribers. Any error ends the process.
type endpoint struct {
	ctx        context.Context
	bytes      int  // of a payload, unless shapes says
	polls      bool // receive polls, and does not block
	sessions   []*ipc.Session
	publisher  *ipc.Publisher
	subscriber *ipc.Subscriber
	extra      []*ipc.Subscriber // for fanout, each in a session of its own
	held       ipc.Sample        // the last that receive took, which the next call releases

	shapes *traffic.Sequence // for mixed and keyed
	keys   []string          // for keyed

	sent, received uint64 // the numbers of the last messages
	loans          [batchSize]ipc.Loan
	samples        [batchSize]ipc.Sample
}

func openEndpoint(ctx context.Context, args arguments) *endpoint {
	e := &endpoint{ctx: ctx, bytes: args.bytes}
	var err error
	if args.mode == "mixed" || args.mode == "keyed" {
		e.shapes, err = traffic.Read(args.dir)
		must(err)
	}
	toEcho, toDriver := "echo", "driver"
	if args.mode == "keyed" {
		for number := range traffic.Keys {
			e.keys = append(e.keys, traffic.Key(number))
		}
		toEcho += "/**" // only the stream has keys, and not its answer
	}
	in, out := toEcho, toDriver
	if args.driver {
		in, out = toDriver, toEcho
	}

	e.subscriber = e.subscribe(in, args)
	for !args.driver && len(e.sessions) < args.subscribers {
		e.extra = append(e.extra, e.subscribe(in, args))
	}
	e.publisher, err = e.sessions[0].DeclarePublisher(out, ipc.PublisherConfig{Exclusive: args.exclusive})
	must(err)
	return e
}

// subscribe declares a subscriber in a new session.
func (e *endpoint) subscribe(keyExpr string, args arguments) *ipc.Subscriber {
	config := ipc.SubscriberConfig{Exclusive: args.exclusive}
	if args.streams() {
		config.Queue = ipc.FIFO(queueCapacity)
	} else if args.mode == "paced20k" {
		config.Queue = ipc.Ring(queueCapacity)
	}
	session, err := ipc.Open(ipc.Config{Dir: args.dir})
	must(err)
	e.sessions = append(e.sessions, session)
	subscriber, err := session.DeclareSubscriber(keyExpr, config)
	must(err)
	return subscriber
}

func (e *endpoint) close() {
	e.held.Release()
	for _, session := range e.sessions {
		must(session.Close())
	}
}

// send publishes a payload that repeats value.
func (e *endpoint) send(value uint64) {
	loan, err := e.publisher.Loan(e.ctx, e.bytes)
	must(err)
	fill(loan.Bytes(), value)
	_, err = e.publisher.Publish(e.ctx, loan)
	must(err)
}

// sendNext publishes the next message's number.
func (e *endpoint) sendNext() {
	e.sent++
	e.send(e.sent)
}

// receive returns the value that the next payload repeats.
func (e *endpoint) receive() uint64 {
	e.held.Release()
	var err error
	if e.polls {
		for {
			e.held, err = e.subscriber.TryRecv()
			if err != ipc.ErrEmpty { //nolint:errorlint // it is never wrapped
				break
			}
		}
	} else {
		e.held, err = e.subscriber.Recv(e.ctx)
	}
	must(err)
	return readValue(e.held.Payload())
}

// skip polls for the next message, and does not look at it.
func (e *endpoint) skip() {
	sample, err := e.subscriber.TryRecv()
	for errors.Is(err, ipc.ErrEmpty) {
		sample, err = e.subscriber.TryRecv()
	}
	must(err)
	sample.Release()
	e.received++
}

// receiveNext checks that every subscriber gets the next message's number.
func (e *endpoint) receiveNext() {
	e.received++
	expect(e.receive(), e.received)
	for _, subscriber := range e.extra {
		sample, err := subscriber.Recv(e.ctx)
		must(err)
		expect(readValue(sample.Payload()), e.received)
		sample.Release()
	}
}
