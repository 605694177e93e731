package bench

import (
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

const tensorSlots = 2

func eachTensorSize(b *testing.B, run func(b *testing.B, size int)) {
	for _, size := range []int{1 << 10, 64 << 10, 1 << 20, 64 << 20} {
		b.Run(fmt.Sprintf("%dKiB", size>>10), func(b *testing.B) { run(b, size) })
	}
}

// port sends and receives messages of one size, and touches one byte of each.
type port struct {
	send    func(mark byte)
	receive func() (mark byte)
}

func plainPort(s *ipc.Session, sends, receives string, size int) port {
	pub := must(s.DeclarePublisher("plain/"+sends, ipc.PublisherConfig{Slots: tensorSlots, SlotBytes: size}))
	sub := must(s.DeclareSubscriber("plain/"+receives, ipc.SubscriberConfig{Queue: ipc.FIFO(8)}))
	return port{func(mark byte) {
		loan := must(pub.TryLoan(size))
		loan.Bytes()[0] = mark
		must(pub.Publish(ctx, loan))
	}, func() byte {
		sample := must(sub.Recv(ctx))
		defer sample.Release()
		return sample.Payload()[0]
	}}
}

func tensorPort(s *ipc.Session, sends, receives string, size int) port {
	pub := must(tensor.DeclarePublisher(s, "tensor/"+sends, tensor.PublisherConfig{Slots: tensorSlots, SlotBytes: size, Clock: "ptp"}))
	sub := must(tensor.DeclareSubscriber(s, "tensor/"+receives, tensor.SubscriberConfig{}))
	layout := tensor.Layout{DType: tensor.Uint8, Shape: []int64{int64(size) / 256, 64, 4}}
	return port{func(mark byte) {
		loan := must(pub.Loan(layout))
		loan.Tensor().Data[0] = mark
		must(pub.EmitCaptured(ctx, loan, 1, tensor.EmitOptions{}))
	}, func() byte {
		sample := must(sub.Recv(ctx))
		defer sample.Release()
		verify(sample.Metadata().Bytes == size)
		return sample.Tensor().Data[0]
	}}
}

func (p port) trips(n int) {
	for i := range n {
		p.send(byte(i))
		verify(p.receive() == byte(i))
	}
}

// BenchmarkTensor compares a tensor with a plain loan, on one goroutine.
func BenchmarkTensor(b *testing.B) {
	s := ipctest.NewUnchecked(b).Open()
	compare(b, tensorPort(s, key, key, large).trips, plainPort(s, key, key, large).trips)
}

// tensorEcho echoes what comes on one of two ports, for tensors or for plain samples.
// A mark of 0 makes it change to the other.
func tensorEcho(p *testkit.Parent) error {
	s := ipctest.Join(p)
	ports := []port{tensorPort(s, "pong", "ping", p.Int(1)), plainPort(s, "pong", "ping", p.Int(1))}
	p.Send("declared")
	for current := 0; ; {
		if mark := ports[current].receive(); mark == 0 {
			current = 1 - current
		} else {
			ports[current].send(mark)
		}
	}
}

// BenchmarkTensorRoundTrip goes from loan to receive and back, between two
// processes, so one way takes half. The baseline is a plain loan.
func BenchmarkTensorRoundTrip(b *testing.B) {
	eachTensorSize(b, func(b *testing.B, size int) {
		f := ipctest.NewUnchecked(b)
		s := f.Open()
		ports := []port{tensorPort(s, "ping", "pong", size), plainPort(s, "ping", "pong", size)}
		f.Start("tensorEcho", size).Expect("declared")
		current := 0
		trips := func(which int) work {
			return func(n int) {
				if current != which {
					ports[current].send(0)
					current = which
				}
				for range n {
					ports[which].send(1)
					verify(ports[which].receive() == 1)
				}
			}
		}
		compare(b, trips(0), trips(1))
	})
}

// BenchmarkTensorEmitCopy includes the receive. The baseline is the built-in
// copy, so the share of its bandwidth is 1/ratio.
func BenchmarkTensorEmitCopy(b *testing.B) {
	eachTensorSize(b, func(b *testing.B, size int) {
		d := newDomain(b)
		pub := must(tensor.DeclarePublisher(d.sending, key, tensor.PublisherConfig{SlotBytes: size, Slots: min(16, 256<<20/size)}))
		sub := must(tensor.DeclareSubscriber(d.receiving, key, tensor.SubscriberConfig{}))
		src := must(tensor.FromSlice(make([]byte, size), int64(size)))
		into := make([]byte, size)
		for i := range src.Data {
			src.Data[i] = byte(i) // untouched pages would all be the kernel's one page of zeros
		}
		compare(b, func(n int) {
			for range n {
				must(pub.EmitCopy(ctx, src, 0, tensor.EmitOptions{}))
				must(sub.TryRecv()).Release()
			}
		}, func(n int) {
			for range n {
				copy(into, src.Data)
			}
		})
	})
}
