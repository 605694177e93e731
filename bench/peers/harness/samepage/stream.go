package main

import (
	"github.com/samepage-ipc/samepage/bench/peers/traffic"
	"github.com/samepage-ipc/samepage/ipc"
)

// The loops of the throughput rows. Each is flat and calls ipc directly, because
// Java's compiler flattens Aeron's harness and Go's would not flatten helpers.

func (e *endpoint) sendFixed(n int) {
	ctx, publisher, size := e.ctx, e.publisher, e.bytes
	end := e.sent + uint64(n)
	for number := e.sent + 1; number <= end; number++ {
		loan, err := publisher.Loan(ctx, size)
		must(err)
		fill(loan.Bytes(), number)
		_, err = publisher.Publish(ctx, loan)
		must(err)
	}
	e.sent = end
}

func (e *endpoint) receiveFixed(n int) {
	ctx, subscriber := e.ctx, e.subscriber
	end := e.received + uint64(n)
	for number := e.received + 1; number <= end; number++ {
		sample, err := subscriber.Recv(ctx)
		must(err)
		expect(readValue(sample.Payload()), number)
		sample.Release()
	}
	e.received = end
}

func (e *endpoint) sendMixed(n int) {
	ctx, publisher, shapes := e.ctx, e.publisher, e.shapes
	end := e.sent + uint64(n)
	for number := e.sent + 1; number <= end; number++ {
		loan, err := publisher.Loan(ctx, int(shapes[number%traffic.Length].Bytes))
		must(err)
		fillMixed(loan.Bytes(), number)
		_, err = publisher.Publish(ctx, loan)
		must(err)
	}
	e.sent = end
}

func (e *endpoint) receiveMixed(n int) {
	ctx, subscriber, shapes := e.ctx, e.subscriber, e.shapes
	end := e.received + uint64(n)
	for number := e.received + 1; number <= end; number++ {
		sample, err := subscriber.Recv(ctx)
		must(err)
		if !matchesMixed(sample.Payload(), int(shapes[number%traffic.Length].Bytes), number) {
			failWrongMessage(number)
		}
		sample.Release()
	}
	e.received = end
}

func (e *endpoint) sendKeyed(n int) {
	ctx, publisher, shapes, keys := e.ctx, e.publisher, e.shapes, e.keys
	end := e.sent + uint64(n)
	for number := e.sent + 1; number <= end; number++ {
		shape := shapes[number%traffic.Length]
		loan, err := publisher.Loan(ctx, int(shape.Bytes))
		must(err)
		fillMixed(loan.Bytes(), number)
		_, err = publisher.Publish(ctx, loan, ipc.WithKey(keys[shape.Key]))
		must(err)
	}
	e.sent = end
}

func (e *endpoint) receiveKeyed(n int) {
	ctx, subscriber, shapes, keys := e.ctx, e.subscriber, e.shapes, e.keys
	end := e.received + uint64(n)
	for number := e.received + 1; number <= end; number++ {
		shape := shapes[number%traffic.Length]
		sample, err := subscriber.Recv(ctx)
		must(err)
		if sample.Key() != keys[shape.Key] || !matchesMixed(sample.Payload(), int(shape.Bytes), number) {
			failWrongMessage(number)
		}
		sample.Release()
	}
	e.received = end
}

func (e *endpoint) sendBatches(n int) {
	ctx, publisher, size, loans := e.ctx, e.publisher, e.bytes, e.loans[:]
	number := e.sent
	for n > 0 {
		count, err := publisher.LoanBatch(ctx, size, loans[:min(n, batchSize)])
		must(err)
		for i := range count {
			number++
			fill(loans[i].Bytes(), number)
		}
		_, err = publisher.PublishBatch(ctx, loans[:count])
		must(err)
		n -= count
	}
	e.sent = number
}

func (e *endpoint) receiveBatches(n int) {
	ctx, subscriber, samples := e.ctx, e.subscriber, e.samples[:]
	number := e.received
	for n > 0 {
		count, err := subscriber.RecvBatch(ctx, samples[:min(n, batchSize)])
		must(err)
		for i := range count {
			number++
			expect(readValue(samples[i].Payload()), number)
		}
		ipc.ReleaseAll(samples[:count])
		n -= count
	}
	e.received = number
}
