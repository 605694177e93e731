package tests

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// resident returns the memory that the kernel has given to a publisher's pool.
func (f *fixture) resident(pub *ipc.Publisher) int {
	f.T.Helper()
	for _, p := range f.inspect().Publishers {
		if ipc.Source(p.ID) == pub.Source() {
			return p.Pool.Resident
		}
	}
	f.T.Fatal("the publisher is not listed")
	return 0
}

// putFilled publishes, without waiting, a sample in which every byte is the same.
func (f *fixture) putFilled(pub *ipc.Publisher, size int, fill byte, opts ...ipc.Option) {
	f.T.Helper()
	l, err := pub.TryLoan(size)
	testkit.OK(f.T, err)
	copy(l.Bytes(), bytes.Repeat([]byte{fill}, size))
	testkit.Must(pub.TryPublish(l, opts...))
}

func isFilled(payload []byte, size int, fill byte) bool {
	return len(payload) == size && bytes.Count(payload, []byte{fill}) == size
}

func (f *fixture) expectFilled(s ipc.Sample, size int, fill byte) {
	f.T.Helper()
	testkit.Equal(f.T, fmt.Sprint("sample ", s.Sequence(), " is intact"), isFilled(s.Payload(), size, fill), true)
}

func TestABurstsPagesGoBack(t *testing.T) {
	for name, afterwards := range map[string]int{"idle": 0, "small samples": 64, "large samples": mib} {
		t.Run(name, func(t *testing.T) {
			f := newParallelFixture(t)
			sub := f.Subscriber("k", ipc.SubscriberConfig{})
			pub := f.Publisher("k", ipc.PublisherConfig{})
			for i := range 48 {
				f.putFilled(pub, mib, byte(i), ipc.WithAttachment(make([]byte, mib/4)))
			}
			var held []ipc.Sample
			for i := range 48 {
				if s := f.Take(sub); i%24 == 23 {
					held = append(held, s)
				} else {
					s.Release()
				}
			}
			testkit.Equal(t, "the burst is resident", f.resident(pub) >= 60*mib, true)
			testkit.Eventually(t, func() bool {
				for i := 0; afterwards > 0 && i < 4; i++ {
					f.putFilled(pub, afterwards, 0xff)
					releaseWaiting(sub)
				}
				return f.resident(pub) < 8*mib
			})
			f.expectFilled(held[0], mib, 23)
			f.expectFilled(held[1], mib, 47)
		})
	}
}

func TestPagesThatAreReleasedLateGoBackToo(t *testing.T) {
	f := newParallelFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(64))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	for range 32 {
		f.putFilled(pub, mib, 1)
	}
	time.Sleep(3 * time.Second)
	for range 32 {
		s := f.Take(sub)
		f.expectFilled(s, mib, 1)
		s.Release()
	}
	testkit.Eventually(t, func() bool { return f.resident(pub) < 6*mib })
}

func TestLargeBuffersGoBackOnceSmallOnesFollow(t *testing.T) {
	for name, history := range map[string]int{"one large sample": 0, "history that shrinks": 1} {
		t.Run(name, func(t *testing.T) {
			f := newParallelFixture(t)
			pub := f.Publisher("k/*", ipc.PublisherConfig{History: history})
			keys := 1 + 15*history
			for _, size := range []int{48 * mib / keys, 10} {
				for i := range keys {
					f.putFilled(pub, size, 1, ipc.WithKey(fmt.Sprint("k/", i)))
				}
			}
			testkit.Eventually(t, func() bool { return f.resident(pub) < 16*mib })
		})
	}
}

func TestASlowStreamAndAFixedPoolKeepTheirPages(t *testing.T) {
	f := newParallelFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(64))
	growing := f.Publisher("k", ipc.PublisherConfig{})
	fixed := f.Publisher("k", ipc.PublisherConfig{Slots: 32, SlotBytes: mib})
	for range 32 {
		f.putFilled(growing, mib, 1)
		f.putFilled(fixed, mib, 1)
	}
	releaseWaiting(sub)
	testkit.Eventually(t, func() bool { return f.resident(growing) < 6*mib })
	time.Sleep(2 * time.Second)
	for range 3 { // a page that had gone would come back as zeros
		testkit.Equal(t, "the buffer has stayed", isFilled(f.Loan(growing, mib).Bytes(), mib, 1), true)
	}
	testkit.Equal(t, "the fixed pool has stayed", f.resident(fixed) >= 32*mib, true)
}

func TestKeysAndAttachmentsTakeOnlyTheirOwnRoom(t *testing.T) {
	const budget = 16 * mib
	f := newFixture(t)
	f.Subscriber("**", ipctest.Ring(100_000))
	pub := f.Publisher("**", ipc.PublisherConfig{PoolBytes: budget})
	for range 2 * budget / 4096 {
		testkit.Must(pub.Put(context.Background(), make([]byte, 4096), ipc.WithKey("k"), ipc.WithAttachment([]byte{1})))
	}
	testkit.Equal(t, "within a tenth", f.resident(pub) <= budget+budget/10, true)
}

func TestGrowingValuesDoNotExhaustAPoolWithHistory(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{History: 1})
	for _, size := range []int{100, 110, 120, 130, 126} {
		testkit.Must(pub.TryPublish(f.Loan(pub, size*mib)))
	}
}

func TestHistoryDoesNotPinAPageForEachSmallValue(t *testing.T) {
	const budget, keys = 8 * mib, 1500
	fill := map[string]func(*fixture, *ipc.Publisher, []ipc.Option){
		"in a burst": func(f *fixture, pub *ipc.Publisher, opts []ipc.Option) {
			for range 4 {
				f.putFilled(pub, 1000, 0, ipc.WithKey("k/stream"))
			}
			f.putFilled(pub, 10, 7, opts...)
		},
		"cut short": func(f *fixture, pub *ipc.Publisher, opts []ipc.Option) {
			l := f.Loan(pub, 4096)
			copy(l.Bytes()[100:], bytes.Repeat([]byte{7}, 10))
			l.Trim(100, 110)
			testkit.Must(pub.TryPublish(l, opts...))
		},
	}
	for name, put := range fill {
		for _, needed := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s/needed=%t", name, needed), func(t *testing.T) {
				f := newParallelFixture(t)
				behind := f.Subscriber("k/*", ipctest.FIFO(5*keys))
				pub := f.Publisher("k/*", ipc.PublisherConfig{PoolBytes: budget, History: 1})
				for i := range keys {
					put(f, pub, []ipc.Option{ipc.WithKey(fmt.Sprint("k/", i)), ipc.WithAttachment(fmt.Append(nil, i))})
				}
				releaseWaiting(behind)
				if needed {
					clear(f.Loan(pub, budget-budget/16).Bytes())
				} else {
					testkit.Eventually(t, func() bool { return f.resident(pub) < mib })
				}
				late := f.Subscriber("k/*", ipctest.FIFO(1))
				pub.Stats()
				for i := 0; i < keys; {
					s := f.Take(late)
					if s.Key() != "k/stream" {
						testkit.Equal(t, "key and attachment", s.Key()+" "+string(s.Attachment()), fmt.Sprint("k/", i, " ", i))
						f.expectFilled(s, 10, 7)
						i++
					}
					s.Release()
				}
			})
		}
	}
}

func TestHistoryDoesNotPinAPageForEachAttachment(t *testing.T) {
	const keys = 4000
	f := newFixture(t)
	behind := f.Subscriber("k/*", ipctest.FIFO(4*keys))
	pub := f.Publisher("k/*", ipc.PublisherConfig{PoolBytes: 32 * mib, History: 1})
	for i := range keys {
		f.putFilled(pub, 4096, 1, ipc.WithKey(fmt.Sprint("k/", i)), ipc.WithAttachment([]byte{byte(i)}))
		for range 3 {
			f.putFilled(pub, 0, 0, ipc.WithKey("k/stream"), ipc.WithAttachment(make([]byte, 1200)))
		}
	}
	releaseWaiting(behind)
	for range 12 {
		f.putFilled(pub, 0, 0, ipc.WithKey("k/large"), ipc.WithAttachment(make([]byte, mib)))
	}
	late := f.Subscriber("k/77", ipctest.FIFO(1))
	pub.Stats()
	testkit.Equal(t, "the attachment", string(f.Take(late).Attachment()), "\x4d")
}

func TestAnUnreadRingDoesNotKeepHistoryScattered(t *testing.T) {
	const budget, keys = 8 * mib, 1500
	f := newFixture(t)
	f.Subscriber("k/*", ipctest.Ring(10*keys))
	pub := f.Publisher("k/*", ipc.PublisherConfig{PoolBytes: budget, History: 1})
	for i := range keys {
		for range 3 {
			f.putFilled(pub, 1000, 0, ipc.WithKey("k/stream"))
		}
		f.putFilled(pub, 1000, 7, ipc.WithKey(fmt.Sprint("k/", i)))
	}
	f.Loan(pub, budget/2)
	late := f.Subscriber("k/0", ipctest.FIFO(1))
	pub.Stats()
	f.expectFilled(f.Take(late), 1000, 7)
}
