package cuda_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// busyWork returns something that keeps a stream busy for far longer than a hand-over takes.
func busyWork(s *station) (enqueue, free func()) {
	size := 256 << 10
	if onRealDriver() {
		size = 512 << 20
	}
	buffer := testkit.Must(s.gpu.Alloc(tensor.Device, size))
	return func() { check(s.gpu.Fill(s.stream, buffer, 0, size/4)) }, func() { check(s.gpu.Free(buffer)) }
}

func streamLate(s *station, pub *tensor.Publisher, frames int) {
	dawdle, free := busyWork(s)
	defer free()
	for word := 1; word <= frames; word++ {
		dawdle()
		s.emit(pub, uint32(word))
	}
}

// Neither host waits for a stream. The consumer's copies every frame to a log, which is
// checked at the end, and now and then falls behind so that slots wait for it too.
func TestTenThousandLateFramesCrossBetweenProcesses(t *testing.T) {
	const frames = 10_000
	f := newFixture(t)
	log := testkit.Must(f.gpu.Alloc(tensor.Device, frames*frameBytes))
	defer func() { ok(t, f.gpu.Free(log)) }()
	dawdle, free := busyWork(f.station)
	defer free()
	sub, producer := f.subscriber(ipc.FIFO(8)), f.startProducer(tensor.Device, 4, frameBytes)
	producer.Send("stream", frames)

	ctx, early := t.Context(), 0 // two processes take turns on a GPU, which can outlast testkit.Timeout
	for i := range frames {
		sample := testkit.Must(sub.Recv(ctx))
		if sample.Err() != nil {
			early++
		}
		ok(t, sample.Wait(f.stream))
		for n := 0; i%16 == 0 && n < 4; n++ {
			dawdle()
		}
		ok(t, f.gpu.Copy(f.stream, log+uintptr(i*frameBytes), sample.Tensor().DevicePtr, frameBytes))
		ok(t, sample.ReleaseAfter(f.stream))
	}
	for i := range frames {
		testkit.Equal(t, "word", f.wordAt(f.stream, log+uintptr(i*frameBytes)), uint32(i+1))
	}
	producer.Expect("done")
	t.Logf("%d of %d frames were received before they were written", early, frames)
	if early == 0 && onRealDriver() {
		t.Error("so the producer's stream was not busy enough to test anything")
	}
}

const askKey = "ask"

// echo answers each request with a tensor of that many bytes.
func echo(s *station, pub *tensor.Publisher) {
	requests := testkit.Must(s.session.DeclareSubscriber(askKey, ipc.SubscriberConfig{}))
	for request := range requests.Samples(context.Background()) {
		size := int64(binary.LittleEndian.Uint64(request.Payload()))
		loan := testkit.Must(pub.WaitLoan(s.ctx, tensor.Layout{DType: tensor.Uint8, Shape: []int64{size}}))
		check(loan.Commit(s.stream))
		testkit.Must(pub.Emit(s.ctx, loan, plain))
	}
}

// BenchmarkHandOver times the hosts: from a small request until the other process's
// device tensor has been loaned, committed, emitted, received, waited for and released.
func BenchmarkHandOver(b *testing.B) {
	if !onRealDriver() {
		b.Skip("the fake driver's times mean nothing; set " + driverVariable + "=real")
	}
	const largest = 256 << 20
	f := newFixture(b)
	sub, ask := f.subscriber(ipc.FIFO(1)), testkit.Must(f.session.DeclarePublisher(askKey, ipc.PublisherConfig{}))
	f.startProducer(tensor.Device, 16, largest).Send("echo")
	ok(b, ask.WaitSubscribers(f.ctx, 1))
	for size := 1 << 20; size <= largest; size *= 4 {
		b.Run(fmt.Sprint(size>>20, "MiB"), func(b *testing.B) {
			request := binary.LittleEndian.AppendUint64(nil, uint64(size))
			handOver := func() {
				testkit.Must(ask.Put(b.Context(), request))
				sample := testkit.Must(sub.Recv(b.Context()))
				check(sample.Wait(f.stream))
				check(sample.ReleaseAfter(f.stream))
			}
			for handOver(); b.Loop(); {
				handOver()
			}
		})
	}
}
