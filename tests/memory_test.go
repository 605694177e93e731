package tests

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// fourPages has a pool of four pages of each kind.
var fourPages = map[string]ipc.PublisherConfig{"budget": {PoolBytes: 4 * page}, "fixed": {Slots: 4, SlotBytes: page}}

func TestFixedPoolLendsOneSlotPerLoan(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 70, SlotBytes: 5000})
	var loans []ipc.Loan
	for i := range 70 {
		loans = append(loans, f.Loan(pub, i*72))
		ipctest.Fill(loans[i].Bytes(), uint64(i))
	}
	err := testkit.ErrOf(pub.TryLoan(0))
	testkit.Is(t, err, ipc.ErrExhausted)
	testkit.Mentions(t, err, "loans", "Slots")
	for i, l := range loans {
		testkit.OK(t, ipctest.Verify(l.Bytes(), uint64(i), i*72))
	}
	loans[33].Discard()
	f.Loan(pub, 5000)
}

func TestBudgetServesAnySizeInTurn(t *testing.T) {
	const budget = 256 << 10
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(1<<16))
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: budget})
	next := 1
	for _, size := range []int{64, budget, 1024, page, 128, budget / 2} {
		last := next + budget/size - 1
		testkit.Must(ipctest.Send(testkit.Cancelled(), pub, next, last, ipctest.Always(size)))
		f.expectInUse(pub, budget)
		testkit.Is(t, testkit.ErrOf(pub.TryLoan(1)), ipc.ErrExhausted)
		f.consume(sub, next, last, size)
		next = last + 1
	}
}

// However scattered the held samples are, all the rest of the budget can be lent at once.
func TestALoanThatFitsTheBudgetSucceeds(t *testing.T) {
	const budget = 8 * mib
	for seed := range uint64(4) {
		f := newFixture(t)
		random := rand.New(rand.NewPCG(seed, 0))
		sub := f.Subscriber("k", ipctest.FIFO(1))
		pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: budget})
		var held []ipc.Sample
		inUse := 0
		for range 400 {
			if size := 4096 << random.IntN(8); inUse+size <= budget/2 {
				f.putFilled(pub, size, byte(size>>12))
				held = append(held, f.Take(sub))
				inUse = inUse + size
			} else {
				i := random.IntN(len(held))
				size := len(held[i].Payload())
				f.expectFilled(held[i], size, byte(size>>12))
				held[i].Release()
				held = append(held[:i], held[i+1:]...)
				inUse = inUse - size
			}
			if random.IntN(8) == 0 {
				all := f.Loan(pub, budget-inUse)
				clear(all.Bytes())
				testkit.Is(t, testkit.ErrOf(pub.TryLoan(1)), ipc.ErrExhausted)
				all.Discard()
				testkit.Equal(t, "the budget bounds the memory", f.resident(pub) <= budget+budget/10, true)
			}
		}
	}
}

func TestStreamThatKeepsUpReusesItsBuffers(t *testing.T) {
	testkit.SkipInCheckMode(t, "each loan has an address of its own")
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(64))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	buffers := map[*byte]bool{}
	for range 200 {
		l := f.Loan(pub, 1<<20)
		buffers[&l.Bytes()[0]] = true
		testkit.Must(pub.Publish(f.Ctx, l))
		f.Take(sub).Release()
	}
	if len(buffers) > 3 {
		t.Errorf("the stream touched %d buffers", len(buffers))
	}
}

func TestLoansAndSamplesOutliveTheGrowthOfTheirPool(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(4))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	var (
		loans []ipc.Loan
		held  []ipc.Sample
	)
	for i := range 6 {
		loans = append(loans, f.Loan(pub, 100<<i))
		f.putFilled(pub, mib/4<<i, byte(i), ipc.WithPriority(i))
		held = append(held, f.Take(sub))
	}
	for i, l := range loans {
		f.expectFilled(held[i], mib/4<<i, byte(i))
		copy(l.Bytes(), bytes.Repeat([]byte{9}, 100<<i))
		testkit.Must(pub.TryPublish(l))
		f.expectFilled(f.Take(sub), 100<<i, 9)
	}
}

func TestExhaustedNamesTheHolder(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("the/key", fourPages["budget"])
	hog := f.remoteSubscriber("the/*", "fifo", 8)
	modest := f.Subscriber("the/key", ipctest.FIFO(8))
	f.send(pub, 1, 4, page, 2)
	hog.hold(3)
	f.consume(modest, 1, 3, page)
	for _, err := range []error{
		testkit.ErrOf(pub.TryLoan(1)),
		testkit.ErrOf(pub.Loan(testkit.Cancelled(), 1)),
		testkit.ErrOf(pub.Put(testkit.Cancelled(), nil)),
	} {
		testkit.Is(t, err, ipc.ErrExhausted)
		testkit.Mentions(t, err, "the/key", "the/*", remoteName, fmt.Sprint(hog.Pid()), "PoolBytes")
	}
	borrowing := f.blockedSend(pub, 5, 3*page, 2)
	hog.release(page)
	testkit.OK(t, borrowing.Wait())
}
