package tests

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestDiscardFreesAWaitingLoan(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 8})
	only := f.Loan(pub, 8)
	borrowing := f.blockedPut(f.Ctx, pub, "", 0)
	only.Discard()
	testkit.OK(t, borrowing.Wait())
}

func TestATruncatedLoanKeepsOnlyItsPages(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(1))
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: 1 << 20})
	for _, n := range []int{0, 1, page + 1, 1 << 20} {
		l := f.Loan(pub, 1<<20)
		ipctest.Fill(l.Bytes()[:n], 9)
		testkit.Panics(t, func() { l.Truncate(-1) }, "truncate")
		l.Truncate(n)
		testkit.Panics(t, func() { l.Truncate(n + 1) }, "truncate")
		testkit.Must(pub.Publish(f.Ctx, l))
		if inUse := pub.Stats().BytesInUse; inUse > n+page {
			t.Errorf("%d bytes take %d", n, inUse)
		}
		s := f.Take(sub)
		testkit.OK(t, ipctest.Verify(s.Payload(), 9, n))
		s.Release()
	}
}

func TestATrimmedLoanKeepsOnlyItsPages(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(1))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	l := f.Loan(pub, mib)
	copy(l.Bytes()[mib/2-10:], bytes.Repeat([]byte{7}, 3000))
	l.Trim(mib/2-10, mib/2+2990)
	testkit.Must(pub.TryPublish(l))
	testkit.Equal(t, "bytes in use", pub.Stats().BytesInUse, 8192)
	clear(f.Loan(pub, mib/2-4096).Bytes())
	f.expectFilled(f.Take(sub), 3000, 7)
}

// Trimmed loans go out among whole ones, singly and in batches, to a subscriber that is
// there and to one that gets them from history.
func TestOnlyWhatIsLeftOfATrimmedLoanArrives(t *testing.T) {
	const samples, largest = 200, 5 * page
	for name, cfg := range map[string]ipc.PublisherConfig{
		"plain":   {},
		"history": {History: samples},
		"slots":   {Slots: samples, SlotBytes: largest},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			subs := []*ipc.Subscriber{f.Subscriber("k", ipctest.FIFO(samples))}
			pub := f.Publisher("k", cfg)
			var (
				random = rand.New(rand.NewPCG(1, 2))
				sent   []string
				batch  []ipc.Loan
			)
			for i := range samples {
				size := []int{100, 100, 300, page, largest}[random.IntN(5)]
				loan := f.Loan(pub, size)
				for j := range size {
					loan.Bytes()[j] = byte(i + j)
				}
				want := bytes.Clone(loan.Bytes())
				for range random.IntN(3) {
					from := random.IntN(len(want) + 1)
					to := from + random.IntN(len(want)-from+1)
					loan.Trim(from, to)
					want = want[from:to]
				}
				testkit.Equal(t, "the loan's bytes", string(loan.Bytes()), string(want))
				sent, batch = append(sent, string(want)), append(batch, loan)
				if random.IntN(2) == 0 && i < samples-1 {
					continue
				}
				if len(batch) == 1 {
					testkit.Must(pub.Publish(f.Ctx, loan))
				} else {
					testkit.Must(pub.PublishBatch(f.Ctx, batch))
				}
				batch = nil
			}
			if cfg.History > 0 {
				subs = append(subs, f.Subscriber("k", ipctest.FIFO(samples)))
				testkit.Eventually(t, func() bool { return subs[1].Stats().Waiting == samples })
			}
			for _, sub := range subs {
				f.Expect(sub, sent...)
			}
			if cfg.History == 0 {
				testkit.Equal(t, "bytes in use", pub.Stats().BytesInUse, 0)
			}
		})
	}
}

func TestTrimRefusesARangeThatTheLoanLacks(t *testing.T) {
	f := newFixture(t)
	loan := f.Loan(f.Publisher("k", ipc.PublisherConfig{}), 10)
	for _, bounds := range [][2]int{{-1, 3}, {4, 3}, {0, 11}} {
		testkit.Panics(t, func() { loan.Trim(bounds[0], bounds[1]) }, "Loan")
	}
	testkit.Equal(t, "size", len(loan.Bytes()), 10)
	loan.Discard()
	testkit.Panics(t, func() { loan.Trim(0, 0) }, "Loan")
}

func TestBadSizesAreRefused(t *testing.T) {
	for setting, cfg := range map[string]ipc.PublisherConfig{
		"PoolBytes": {PoolBytes: 1000}, "SlotBytes": {Slots: 4, SlotBytes: 1000},
	} {
		f := newFixture(t)
		pub := f.Publisher("the/key", cfg)
		f.Loan(pub, 1000).Discard() // so that there is a buffer to reuse
		for size, want := range map[int]error{
			-1: ipc.ErrInvalid, math.MinInt: ipc.ErrInvalid, 1001: ipc.ErrTooLarge, math.MaxInt: ipc.ErrTooLarge,
		} {
			for _, err := range []error{
				testkit.ErrOf(pub.Loan(f.Ctx, size)),
				testkit.ErrOf(pub.TryLoan(size)),
				testkit.ErrOf(pub.LoanBatch(f.Ctx, size, make([]ipc.Loan, 2))),
			} {
				testkit.Is(t, err, want)
				testkit.Mentions(t, err, "the/key", fmt.Sprint(size))
			}
		}
		err := testkit.ErrOf(pub.Put(f.Ctx, make([]byte, 1001)))
		testkit.Is(t, err, ipc.ErrTooLarge)
		testkit.Mentions(t, err, setting)
		testkit.Is(t, pub.WaitSubscribers(f.Ctx, -1), ipc.ErrInvalid)
		testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{})
	}
}

func TestStaleLoan(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(4))
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 8})
	published := f.Loan(pub, 8)
	testkit.Must(pub.Publish(f.Ctx, published))
	f.Take(sub).Release()
	discarded := f.Loan(pub, 8)
	discarded.Discard()
	current := f.Loan(pub, 4) // the same slot again
	copy(current.Bytes(), "mine")

	for _, stale := range []ipc.Loan{published, discarded, {}} {
		testkit.Panics(t, func() { stale.Bytes() }, "Loan")
		testkit.Panics(t, func() { stale.Truncate(0) }, "Loan")
		testkit.Is(t, testkit.ErrOf(pub.Publish(f.Ctx, stale)), ipc.ErrStale)
		testkit.Is(t, testkit.ErrOf(pub.TryPublish(stale)), ipc.ErrStale)
		testkit.Is(t, testkit.ErrOf(pub.PublishBatch(f.Ctx, []ipc.Loan{stale})), ipc.ErrStale)
		stale.Discard()
	}
	testkit.Must(pub.Publish(f.Ctx, current))
	f.Expect(sub, "mine")
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 2, Subscribers: 1})
}

func TestForeignLoanIsRefusedAndConsumed(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("*", ipctest.FIFO(4))
	pub := f.Publisher("mine", ipc.PublisherConfig{})
	other := f.Publisher("theirs", ipc.PublisherConfig{})
	err := testkit.ErrOf(pub.Publish(f.Ctx, f.Loan(other, 8)))
	testkit.Is(t, err, ipc.ErrInvalid)
	testkit.Mentions(t, err, "mine", "theirs")
	batch := []ipc.Loan{f.Loan(pub, 8), f.Loan(other, 8), f.Loan(pub, 8), f.Loan(other, 8)}
	testkit.Is(t, testkit.ErrOf(pub.PublishBatch(f.Ctx, batch)), ipc.ErrInvalid)
	f.ExpectEmpty(sub)
	f.expectInUse(pub, 0)
	f.expectInUse(other, 0)
}
