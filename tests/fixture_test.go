package tests

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

const (
	page = 4096
	mib  = 1 << 20
	// mixed, as a size, stands for the sizes of [ipctest.Sized].
	mixed = -1
	// endless, as the number of a last message, is never reached.
	endless = 1 << 40
)

// fixture adds to [ipctest.Fixture] the steps that only this package's tests take.
type fixture struct{ *ipctest.Fixture }

// newFixture returns a fixture that fails the test if it leaks.
func newFixture(t *testing.T) *fixture { return &fixture{ipctest.New(t)} }

// newParallelFixture makes the test parallel, which rules out the leak check.
func newParallelFixture(t *testing.T) *fixture { return &fixture{ipctest.NewParallel(t)} }

// inspect describes the domain, giving a loaded machine time to answer.
func (f *fixture) inspect() *inspect.Snapshot {
	f.T.Helper()
	snapshot, err := ipc.Inspect(f.Ctx, ipc.InspectConfig{Dir: f.Dir, Timeout: testkit.Timeout})
	testkit.OK(f.T, err)
	return snapshot
}

// expectEntries checks how many sessions have an entry in the domain's directory.
func (f *fixture) expectEntries(want int) {
	f.T.Helper()
	testkit.Equal(f.T, "entries in the domain", len(testkit.Must(os.ReadDir(f.Dir))), want)
}

// putEach publishes samples that must each reach one recipient.
func (f *fixture) putEach(pub *ipc.Publisher, texts ...string) {
	f.T.Helper()
	for _, text := range texts {
		f.Put(pub, text, 1)
	}
}

// putNumbers publishes the numbers from first to last, each reaching that many.
func (f *fixture) putNumbers(pub *ipc.Publisher, first, last, reached int, opts ...ipc.Option) {
	f.T.Helper()
	for i := first; i <= last; i++ {
		f.Put(pub, strconv.Itoa(i), reached, opts...)
	}
}

// putIn publishes text with Session.Put, which must reach that many.
func (f *fixture) putIn(s *ipc.Session, key, text string, want int, opts ...ipc.Option) {
	f.T.Helper()
	reached, err := s.Put(f.Ctx, key, []byte(text), opts...)
	testkit.OK(f.T, err)
	testkit.Equal(f.T, "subscribers reached", reached, want)
}

// send is [ipctest.Send], for messages that must each reach want subscribers.
func (f *fixture) send(pub *ipc.Publisher, from, to, size, want int) {
	f.T.Helper()
	total, err := ipctest.Send(f.Ctx, pub, from, to, sizes(size))
	testkit.OK(f.T, err)
	testkit.Equal(f.T, "subscribers reached in all", total, want*(to-from+1))
}

// blockedPut returns a Put that is waiting. If it succeeds it must reach that many.
func (f *fixture) blockedPut(ctx context.Context, pub *ipc.Publisher, text string, want int, opts ...ipc.Option) testkit.Pending {
	f.T.Helper()
	return testkit.Blocked(ctx, f.T, func(ctx context.Context) error {
		reached, err := pub.Put(ctx, []byte(text), opts...)
		if reached != want {
			return fmt.Errorf("%q reached %d, want %d; the error was %q", text, reached, want, fmt.Sprint(err))
		}
		return err
	})
}

// blockedSend is [fixture.blockedPut] for one patterned message, which may also wait for its loan.
func (f *fixture) blockedSend(pub *ipc.Publisher, number, size, wantReached int) testkit.Pending {
	f.T.Helper()
	return testkit.Blocked(f.Ctx, f.T, func(ctx context.Context) error {
		reached, err := ipctest.Send(ctx, pub, number, number, sizes(size))
		if err == nil && reached != wantReached {
			return fmt.Errorf("message %d reached %d, want %d", number, reached, wantReached)
		}
		return err
	})
}

// receive waits for samples with these texts, in order, and releases them; see [textOf].
func (f *fixture) receive(sub *ipc.Subscriber, texts ...string) {
	f.T.Helper()
	for _, text := range texts {
		testkit.OK(f.T, receiveText(f.Ctx, sub, text))
	}
}

// expectOnly is Expect, with nothing left over.
func (f *fixture) expectOnly(sub *ipc.Subscriber, texts ...string) {
	f.T.Helper()
	f.Expect(sub, texts...)
	f.ExpectEmpty(sub)
}

// expectSequence takes and releases a sample with that sequence number and missed count.
func (f *fixture) expectSequence(sub *ipc.Subscriber, sequence, missed uint64) {
	f.T.Helper()
	s := f.Take(sub)
	testkit.Equal(f.T, "sequence and missed", [2]uint64{s.Sequence(), s.Missed()}, [2]uint64{sequence, missed})
	s.Release()
}

// consume is [ipctest.Consume].
func (f *fixture) consume(sub *ipc.Subscriber, from, to, size int) {
	f.T.Helper()
	testkit.OK(f.T, ipctest.Consume(f.Ctx, sub, from, to, sizes(size)))
}

// blockedRecv returns a Recv that is waiting. If it succeeds it must get that text.
func (f *fixture) blockedRecv(sub *ipc.Subscriber, want string) testkit.Pending {
	f.T.Helper()
	return testkit.Blocked(f.Ctx, f.T, func(ctx context.Context) error { return receiveText(ctx, sub, want) })
}

// expectCounts checks the three counts that add up to what was published.
func (f *fixture) expectCounts(sub *ipc.Subscriber, received, missed, waiting int) {
	f.T.Helper()
	s := sub.Stats()
	testkit.Equal(f.T, "received, missed and waiting",
		[3]int{int(s.Received), int(s.Missed), s.Waiting}, [3]int{received, missed, waiting})
}

// expectStats checks all of a subscriber's stats.
func (f *fixture) expectStats(sub *ipc.Subscriber, want ipc.SubscriberStats) {
	f.T.Helper()
	if got := sub.Stats(); got != want {
		f.T.Fatalf("the subscriber's stats are %+v, want %+v", got, want)
	}
}

func (f *fixture) expectInUse(pub *ipc.Publisher, bytes int) {
	f.T.Helper()
	testkit.Equal(f.T, "BytesInUse", pub.Stats().BytesInUse, bytes)
}
