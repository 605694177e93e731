package bench

import (
	"testing"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/typed"
)

type (
	record struct {
		Mark byte
		Rest [small - 1]byte
	}
	frame struct {
		Mark byte
		Rest [large - 1]byte
	}
)

func typedPair[T any](b *testing.B) (*typed.Publisher[T], *typed.Subscriber[T]) {
	d := newDomain(b)
	return must(typed.DeclarePublisher[T](d.sending, key, ipc.PublisherConfig{})), must(typed.DeclareSubscriber[T](d.receiving, key, fifo))
}

func BenchmarkTypedPut(b *testing.B) {
	pub, sub := typedPair[record](b)
	var value record
	compare(b, func(n int) {
		for range n {
			must(pub.Put(ctx, value))
			must(sub.TryRecv()).Release()
		}
	}, plainPair(b).puts(small))
}

func BenchmarkTypedPutSlice(b *testing.B) {
	besidePut(b, func(b *testing.B, size int) work {
		pub, sub := typedPair[record](b)
		values := make([]record, size/small)
		return func(n int) {
			for range n {
				must(pub.PutSlice(ctx, values))
				must(sub.TryRecv()).Release()
			}
		}
	})
}

// BenchmarkTypedLoan's baseline is a plain loan. The cases are written out since
// generic code would time its own indirection.
func BenchmarkTypedLoan(b *testing.B) {
	b.Run("64B", func(b *testing.B) {
		pub, sub := typedPair[record](b)
		compare(b, func(n int) {
			for i := range n {
				loan := must(pub.Loan(ctx))
				loan.Value().Mark = byte(i)
				must(pub.Publish(ctx, loan))
				sample := must(sub.Recv(ctx))
				verify(sample.Value().Mark == byte(i))
				sample.Release()
			}
		}, plainPair(b).loans(small))
	})
	b.Run("1MiB", func(b *testing.B) {
		pub, sub := typedPair[frame](b)
		compare(b, func(n int) {
			for i := range n {
				loan := must(pub.Loan(ctx))
				loan.Value().Mark = byte(i)
				must(pub.Publish(ctx, loan))
				sample := must(sub.Recv(ctx))
				verify(sample.Value().Mark == byte(i))
				sample.Release()
			}
		}, plainPair(b).loans(large))
	})
}
