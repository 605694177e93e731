package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// BenchmarkPut's "plain" case is the baseline against itself, and so shows the noise.
func BenchmarkPut(b *testing.B) {
	for _, c := range []struct {
		name string
		pub  ipc.PublisherConfig
		sub  ipc.SubscriberConfig
		opts []ipc.Option
	}{
		{name: "plain", sub: fifo},
		{name: "ring"},
		{name: "blockAtMost", sub: ipc.SubscriberConfig{Queue: ipc.FIFO(256).BlockAtMost(time.Second)}},
		{name: "exclusive", pub: ipc.PublisherConfig{Exclusive: true}, sub: ipc.SubscriberConfig{Queue: fifo.Queue, Exclusive: true}},
		{name: "fixedPool", pub: ipc.PublisherConfig{Slots: 16, SlotBytes: large}, sub: fifo},
		{name: "history", pub: ipc.PublisherConfig{History: 8}, sub: fifo},
		{name: "timestamps", pub: ipc.PublisherConfig{Timestamps: true}, sub: fifo},
		{
			name: "locality",
			pub:  ipc.PublisherConfig{Destination: ipc.Remote},
			sub:  ipc.SubscriberConfig{Queue: fifo.Queue, Origin: ipc.Remote},
		},
		{name: "reportEnds", sub: ipc.SubscriberConfig{Queue: fifo.Queue, ReportEnds: true}},
		{name: "priority", sub: fifo, opts: []ipc.Option{ipc.WithPriority(7)}},
		{name: "encoding", sub: fifo, opts: []ipc.Option{ipc.WithEncoding("application/json")}},
		{name: "attachment32B", sub: fifo, opts: []ipc.Option{ipc.WithAttachment(make([]byte, 32))}},
		{name: "attachment64KiB", sub: fifo, opts: []ipc.Option{ipc.WithAttachment(make([]byte, 64<<10))}},
	} {
		b.Run(c.name, func(b *testing.B) {
			besidePut(b, func(b *testing.B, size int) work { return newPair(b, key, c.pub, c.sub).puts(size, c.opts...) })
		})
	}
}

func BenchmarkLoan(b *testing.B) {
	besidePut(b, func(b *testing.B, size int) work { return plainPair(b).loans(size) })
}

func BenchmarkTryLoan(b *testing.B) {
	besidePut(b, func(b *testing.B, size int) work {
		p := plainPair(b)
		return func(n int) {
			for range n {
				loan := must(p.pub.TryLoan(size))
				loan.Truncate(size / 2)
				must(p.pub.TryPublish(loan))
				must(p.sub.TryRecv()).Release()
			}
		}
	})
}

// BenchmarkBatch counts batches of 64, against 64 single loans.
func BenchmarkBatch(b *testing.B) {
	const batch = 64
	eachSize(b, func(b *testing.B, size int) {
		p := plainPair(b)
		singles := plainPair(b).loans(size)
		loans, samples := make([]ipc.Loan, batch), make([]ipc.Sample, batch)
		compare(b, func(n int) {
			for range n {
				verify(must(p.pub.LoanBatch(ctx, size, loans)) == batch)
				for i, loan := range loans {
					loan.Bytes()[0] = byte(i)
				}
				must(p.pub.PublishBatch(ctx, loans))
				verify(must(p.sub.RecvBatch(ctx, samples)) == batch)
				for i, sample := range samples {
					verify(sample.Payload()[0] == byte(i))
				}
				ipc.ReleaseAll(samples)
			}
		}, func(n int) { singles(n * batch) })
	})
}

// Keys come round in a fixed order, or else at random, which is the worst case for the subscriber.
func BenchmarkWithKey(b *testing.B)         { withKeys(b, false) }
func BenchmarkWithKeyAtRandom(b *testing.B) { withKeys(b, true) }

func withKeys(b *testing.B, shuffled bool) {
	eachCount(b, []int{1, 1000, 100_000}, func(b *testing.B, count int) {
		keys := make([]string, count)
		for i := range keys {
			keys[i] = fmt.Sprintf("sensor/%06d/value", i)
		}
		besidePut(b, func(b *testing.B, size int) work {
			p := newPair(b, "sensor/**", ipc.PublisherConfig{}, fifo)
			next := 0
			puts := func(payload []byte) work {
				return func(n int) {
					for range n {
						must(p.pub.Put(ctx, payload, ipc.WithKey(keys[next])))
						must(p.sub.TryRecv()).Release()
						next++
						if next == count {
							next = 0
						}
					}
				}
			}
			puts(nil)(count) // the first use of a key is not the steady cost
			if shuffled {
				rand.New(rand.NewPCG(1, 1)).Shuffle(count, func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
			}
			return puts(make([]byte, size))
		})
	})
}

func BenchmarkSessionPut(b *testing.B) {
	besidePut(b, func(b *testing.B, size int) work {
		d := newDomain(b)
		payload := make([]byte, size)
		sub := must(d.receiving.DeclareSubscriber(key, fifo))
		return func(n int) {
			for range n {
				must(d.sending.Put(ctx, key, payload))
				must(sub.TryRecv()).Release()
			}
		}
	})
}

func BenchmarkSessionDelete(b *testing.B) {
	d := newDomain(b)
	sub := must(d.receiving.DeclareSubscriber(key, fifo))
	compare(b, func(n int) {
		for range n {
			must(d.sending.Delete(ctx, key))
			must(sub.TryRecv()).Release()
		}
	}, plainPair(b).puts(0))
}

// BenchmarkPriorities cycles through that many.
func BenchmarkPriorities(b *testing.B) {
	eachCount(b, []int{2, 64}, func(b *testing.B, count int) {
		besidePut(b, func(b *testing.B, size int) work {
			p := plainPair(b)
			payload := make([]byte, size)
			sent := 0
			return func(n int) {
				for range n {
					sent++
					must(p.pub.Put(ctx, payload, ipc.WithPriority(sent&(count-1))))
					must(p.sub.TryRecv()).Release()
				}
			}
		})
	})
}

// BenchmarkOverflow publishes to a full queue, and never receives.
func BenchmarkOverflow(b *testing.B) {
	for _, c := range []struct {
		name  string
		queue ipc.Queue
	}{{"ring", ipc.Ring(4)}, {"blockAtMost", ipc.FIFO(4).BlockAtMost(0)}} {
		b.Run(c.name, func(b *testing.B) {
			besidePut(b, func(b *testing.B, size int) work {
				p := newPair(b, key, ipc.PublisherConfig{}, ipc.SubscriberConfig{Queue: c.queue})
				payload := make([]byte, size)
				return func(n int) {
					for range n {
						must(p.pub.Put(ctx, payload))
					}
				}
			})
		})
	}
}

func BenchmarkRetain(b *testing.B) {
	besidePut(b, func(b *testing.B, size int) work {
		p := plainPair(b)
		payload := make([]byte, size)
		return func(n int) {
			for range n {
				must(p.pub.Put(ctx, payload))
				sample := must(p.sub.TryRecv())
				kept := sample.Retain()
				sample.Release()
				kept.Release()
			}
		}
	})
}

func BenchmarkReady(b *testing.B) {
	besidePut(b, func(b *testing.B, size int) work {
		p := plainPair(b)
		payload := make([]byte, size)
		return func(n int) {
			for range n {
				must(p.pub.Put(ctx, payload))
				<-p.sub.Ready()
				must(p.sub.TryRecv()).Release()
			}
		}
	})
}

func BenchmarkSamples(b *testing.B) {
	besidePut(b, func(b *testing.B, size int) work {
		p := plainPair(b)
		payload := make([]byte, size)
		return func(n int) {
			must(p.pub.Put(ctx, payload))
			for _, err := range p.sub.Samples(ctx) {
				testkit.Check(err)
				n--
				if n == 0 {
					break
				}
				must(p.pub.Put(ctx, payload))
			}
		}
	})
}
