package tests

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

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
	panics := func(from, to int) (panicked bool) {
		defer func() { panicked = recover() != nil }()
		loan.Trim(from, to)
		return false
	}
	for _, bounds := range [][2]int{{-1, 3}, {4, 3}, {0, 11}} {
		testkit.Equal(t, "panicked", panics(bounds[0], bounds[1]), true)
	}
	testkit.Equal(t, "size", len(loan.Bytes()), 10)
	loan.Discard()
	testkit.Equal(t, "panicked once stale", panics(0, 0), true)
}
