package main

import (
	"github.com/samepage-ipc/samepage/bench/peers/traffic"
	"github.com/samepage-ipc/samepage/ipc"
)

// The loops of the throughput rows. Each is flat and calls ipc directly, because
// Java's compiler flattens Aeron's harness and Go's would not flatten helpers.

func (l *link) sendFixed(n int) {
	ctx, publisher, size := l.ctx, l.publisher, l.bytes
	end := l.sent + uint64(n)
	for number := l.sent + 1; number <= end; number++ {
		loan, err := publisher.Loan(ctx, size)
		must(err)
		fill(loan.Bytes(), number)
		_, err = publisher.Publish(ctx, loan)
		must(err)
	}
	l.sent = end
}

func (l *link) receiveFixed(n int) {
	ctx, subscriber := l.ctx, l.subscriber
	end := l.received + uint64(n)
	for number := l.received + 1; number <= end; number++ {
		sample, err := subscriber.Recv(ctx)
		must(err)
		expect(checked(sample.Payload()), number)
		sample.Release()
	}
	l.received = end
}

func (l *link) sendMixed(n int) {
	ctx, publisher, shapes := l.ctx, l.publisher, l.shapes
	end := l.sent + uint64(n)
	for number := l.sent + 1; number <= end; number++ {
		loan, err := publisher.Loan(ctx, int(shapes[number%traffic.Length].Bytes))
		must(err)
		fillMixed(loan.Bytes(), number)
		_, err = publisher.Publish(ctx, loan)
		must(err)
	}
	l.sent = end
}

func (l *link) receiveMixed(n int) {
	ctx, subscriber, shapes := l.ctx, l.subscriber, l.shapes
	end := l.received + uint64(n)
	for number := l.received + 1; number <= end; number++ {
		sample, err := subscriber.Recv(ctx)
		must(err)
		if !isMixed(sample.Payload(), int(shapes[number%traffic.Length].Bytes), number) {
			wrong(number)
		}
		sample.Release()
	}
	l.received = end
}

func (l *link) sendKeyed(n int) {
	ctx, publisher, shapes, keys := l.ctx, l.publisher, l.shapes, l.keys
	end := l.sent + uint64(n)
	for number := l.sent + 1; number <= end; number++ {
		shape := shapes[number%traffic.Length]
		loan, err := publisher.Loan(ctx, int(shape.Bytes))
		must(err)
		fillMixed(loan.Bytes(), number)
		_, err = publisher.Publish(ctx, loan, ipc.WithKey(keys[shape.Key]))
		must(err)
	}
	l.sent = end
}

func (l *link) receiveKeyed(n int) {
	ctx, subscriber, shapes, keys := l.ctx, l.subscriber, l.shapes, l.keys
	end := l.received + uint64(n)
	for number := l.received + 1; number <= end; number++ {
		shape := shapes[number%traffic.Length]
		sample, err := subscriber.Recv(ctx)
		must(err)
		if sample.Key() != keys[shape.Key] || !isMixed(sample.Payload(), int(shape.Bytes), number) {
			wrong(number)
		}
		sample.Release()
	}
	l.received = end
}

func (l *link) sendBatches(n int) {
	ctx, publisher, size, loans := l.ctx, l.publisher, l.bytes, l.loans[:]
	number := l.sent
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
	l.sent = number
}

func (l *link) receiveBatches(n int) {
	ctx, subscriber, samples := l.ctx, l.subscriber, l.samples[:]
	number := l.received
	for n > 0 {
		count, err := subscriber.RecvBatch(ctx, samples[:min(n, batchSize)])
		must(err)
		for i := range count {
			number++
			expect(checked(samples[i].Payload()), number)
		}
		ipc.ReleaseAll(samples[:count])
		n -= count
	}
	l.received = number
}
