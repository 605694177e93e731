package situations

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

var (
	// setLimit RESOURCE VALUE
	setLimit = action("setLimit", func(_ *state, w words) error {
		return unix.Setrlimit(w.int(0), &unix.Rlimit{Cur: uint64(w.int(1)), Max: uint64(w.int(1))})
	})
	// useUpDescriptors SPARE leaves the process so many descriptors, until restoreDescriptors.
	useUpDescriptors = action("useUpDescriptors", func(s *state, w words) error {
		var usual unix.Rlimit
		testkit.Check(unix.Getrlimit(unix.RLIMIT_NOFILE, &usual))
		testkit.Check(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: usual.Max}))
		giveBack := testkit.UseUpDescriptors(w.int(0))
		s.restoreDescriptors = func() {
			// The limit also bounds what all this user's processes have in flight.
			testkit.Check(unix.Setrlimit(unix.RLIMIT_NOFILE, &usual))
			giveBack()
		}
		return nil
	})
	restoreDescriptors = action("restoreDescriptors", func(s *state, _ words) error {
		s.restoreDescriptors()
		return nil
	})
	declareWithFixedPool = action("declareWithFixedPool", func(s *state, w words) (err error) {
		s.pub, err = s.session.DeclarePublisher(w[0], ipc.PublisherConfig{Slots: 8, SlotBytes: 1 << 20})
		return err
	})
)

// unprivileged starts a process that is not root. Root's becomes the given user.
func (f *fixture) unprivileged(user int) process {
	f.T.Helper()
	if os.Geteuid() != 0 {
		return f.start()
	}
	f.giveDirTo(user, user, 0o700)
	return f.as(user)
}

func TestSubscriberOutOfDescriptors(t *testing.T) {
	t.Parallel()
	for spare := range 4 { // a link needs four as it arrives
		t.Run(fmt.Sprint(spare, " spare"), func(t *testing.T) {
			f := newParallelFixture(t)
			sub := f.subscriber("k", "fifo", 2)
			old := f.publisher("k")
			old.expectResult(1, putTexts, "first")
			sub.expectResult("0 0 1 1", counts)
			sub.do(useUpDescriptors, spare)
			gone, blocked := f.publisher("k"), f.publisher("k")
			gone.expectResult(1, putTexts, "second")
			gone.Kill()
			old.expectResult(1, putTexts, "third")
			blocked.do("begin", putTexts, "a", "b", "c")
			testkit.Mentions(t, sub.expectError(ipc.ErrLimit, recv), "too many open files")

			sub.do(restoreDescriptors)
			for _, text := range []string{"first", "second", "third", "a", "b", "c"} {
				sub.expectResult(text, recv)
			}
			blocked.expectResult(1, "finish")
			sub.expectResult("6 0 0 2", counts)
		})
	}
}

func TestPublisherOutOfDescriptors(t *testing.T) {
	t.Parallel()
	for spare := range 2 { // making a link needs two
		t.Run(fmt.Sprint(spare, " spare"), func(t *testing.T) {
			f := newParallelFixture(t)
			old := f.subscriber("k", "fifo", 2)
			pub := f.publisher("k")
			pub.do(useUpDescriptors, spare)
			pub.expectResult(1, putTexts, "linked")
			late := f.subscriber("k", "fifo", 2)
			testkit.Mentions(t, pub.expectError(ipc.ErrLimit, putTexts, "refused"), "too many open files")
			pub.do(restoreDescriptors).expectResult(2, putTexts, "resumed")
			old.expectOnly("linked", "resumed")
			late.expectOnly("resumed")
		})
	}
}

// The publisher makes no call after the shortage, so only its session can try again.
func TestHistoryComesOnceThePublisherHasDescriptors(t *testing.T) {
	t.Parallel()
	for spare := range 3 { // the subscriber's own connection takes one
		t.Run(fmt.Sprint(spare, " spare"), func(t *testing.T) {
			f := newParallelFixture(t)
			pub := f.start().do(open).do(declareWithHistory, "k").do(putTexts, "kept")
			pub.do(useUpDescriptors, spare)
			sub := f.subscriber("k", "fifo", 2)
			pub.do(awaitUpkeep)
			_ = pub.expectError(ipc.ErrLimit, putTexts, "refused")
			pub.do(restoreDescriptors)
			sub.expectResult("kept", recv)
		})
	}
}

var declareWithHistory = action("declareWithHistory", func(s *state, w words) (err error) {
	s.pub, err = s.session.DeclarePublisher(w[0], ipc.PublisherConfig{History: 1})
	return err
})

// publishUntilRefused has one publisher after another send its number and close. The one
// that is refused stays open, and the result is its number.
var publishUntilRefused = define("publishUntilRefused", func(s *state, _ words) (any, error) {
	for i := 0; ; i++ {
		s.pub = testkit.Must(s.session.DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: 4096}))
		_, err := s.pub.Put(ctx, fmt.Append(nil, i))
		if errors.Is(err, ipc.ErrLimit) {
			return i, nil
		}
		if err := errors.Join(err, s.pub.Close()); err != nil {
			return nil, err
		}
	}
})

// fillBacklog sends links to a stopped subscriber until one is refused for that cause, and
// checks that nothing is lost.
func fillBacklog(t *testing.T, pub, sub process, cause string) {
	t.Helper()
	sub.Stop()
	sent := pub.number(publishUntilRefused)
	testkit.Mentions(t, pub.expectError(ipc.ErrLimit, putTexts, sent), cause, sub.name)
	sub.Continue()
	for i := range sent {
		sub.expectResult(i, recv)
	}
	pub.expectResult(1, putTexts, sent)
	sub.expectOnly(fmt.Sprint(sent))
}

// The kernel counts descriptors in flight for each user, so this has one to itself.
func TestTooManyDescriptorsInFlight(t *testing.T) {
	f := newParallelFixture(t)
	user := 100_000 + os.Getpid()
	f.giveDirTo(user, user, 0o700)
	sub := f.as(user).do(open).do(declareSubscriber, "k", "fifo", 1)
	fillBacklog(t, f.as(user).do(setLimit, unix.RLIMIT_NOFILE, 64).do(open), sub, "in flight")
}

func TestNoLockedMemoryAndNoPrivilege(t *testing.T) {
	f := newParallelFixture(t)
	both := []process{f.unprivileged(alice), f.unprivileged(alice)}
	together(both, setLimit, unix.RLIMIT_MEMLOCK, 0)
	together(both, open)
	pub := both[0].do(declareWithFixedPool, "k")
	sub := both[1].do(declareSubscriber, "k", "fifo", 4)
	pub.do("begin", send, 1, 50, 1<<20)
	sub.do(consume, 1, 50, 1<<20)
	pub.expectResult(50, "finish")
}
