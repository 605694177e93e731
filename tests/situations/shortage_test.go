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
	// limit RESOURCE VALUE
	limit = action("limit", func(_ *stage, w words) error {
		return unix.Setrlimit(w.int(0), &unix.Rlimit{Cur: uint64(w.int(1)), Max: uint64(w.int(1))})
	})
	// starve SPARE leaves the process so many descriptors, until relieve.
	starve = action("starve", func(s *stage, w words) error {
		var usual unix.Rlimit
		testkit.Check(unix.Getrlimit(unix.RLIMIT_NOFILE, &usual))
		testkit.Check(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: usual.Max}))
		giveBack := testkit.UseUpDescriptors(w.int(0))
		s.relieve = func() {
			// The limit also bounds what all this user's processes have in flight.
			testkit.Check(unix.Setrlimit(unix.RLIMIT_NOFILE, &usual))
			giveBack()
		}
		return nil
	})
	relieve = action("relieve", func(s *stage, _ words) error {
		s.relieve()
		return nil
	})
	publishFixed = action("publish-fixed", func(s *stage, w words) (err error) {
		s.pub, err = s.session.DeclarePublisher(w[0], ipc.PublisherConfig{Slots: 8, SlotBytes: 1 << 20})
		return err
	})
)

// unprivileged starts an actor that is not root. Root's becomes the given user.
func (s *scene) unprivileged(user int) actor {
	s.t.Helper()
	if os.Geteuid() != 0 {
		return s.start()
	}
	s.giveTo(user, user, 0o700)
	return s.as(user)
}

func TestSubscriberOutOfDescriptors(t *testing.T) {
	t.Parallel()
	for spare := range 4 { // a link needs four as it arrives
		t.Run(fmt.Sprint(spare, " spare"), func(t *testing.T) {
			s := newScene(t)
			sub, old := s.subscriber("k", "fifo", 2), s.publisher("k")
			old.gives(1, say, "first")
			sub.gives("0 0 1 1", counts)
			sub.do(starve, spare)
			gone, blocked := s.publisher("k"), s.publisher("k")
			gone.gives(1, say, "second")
			gone.Kill()
			old.gives(1, say, "third")
			blocked.do("begin", say, "a", "b", "c")
			testkit.Mentions(t, sub.fails(ipc.ErrLimit, hear), "too many open files")

			sub.do(relieve)
			for _, text := range []string{"first", "second", "third", "a", "b", "c"} {
				sub.gives(text, hear)
			}
			blocked.gives(1, "finish")
			sub.gives("6 0 0 2", counts)
		})
	}
}

func TestPublisherOutOfDescriptors(t *testing.T) {
	t.Parallel()
	for spare := range 2 { // making a link needs two
		t.Run(fmt.Sprint(spare, " spare"), func(t *testing.T) {
			s := newScene(t)
			old, pub := s.subscriber("k", "fifo", 2), s.publisher("k")
			pub.do(starve, spare)
			pub.gives(1, say, "linked")
			late := s.subscriber("k", "fifo", 2)
			testkit.Mentions(t, pub.fails(ipc.ErrLimit, say, "refused"), "too many open files")
			pub.do(relieve).gives(2, say, "resumed")
			old.takes("linked", "resumed")
			late.takes("resumed")
		})
	}
}

// The publisher makes no call after the shortage, so only its session can try again.
func TestHistoryComesOnceThePublisherHasDescriptors(t *testing.T) {
	t.Parallel()
	for spare := range 3 { // the subscriber's own connection takes one
		t.Run(fmt.Sprint(spare, " spare"), func(t *testing.T) {
			s := newScene(t)
			pub := s.start().do(open).do(publishLatched, "k").do(say, "kept")
			pub.do(starve, spare)
			sub := s.subscriber("k", "fifo", 2)
			pub.do(twoSeconds)
			_ = pub.fails(ipc.ErrLimit, say, "refused")
			pub.do(relieve)
			sub.gives("kept", hear)
		})
	}
}

var publishLatched = action("publish-latched", func(s *stage, w words) (err error) {
	s.pub, err = s.session.DeclarePublisher(w[0], ipc.PublisherConfig{History: 1})
	return err
})

// shootUntilRefused has one publisher after another send its number. The one that
// is refused stays, and gets its number from the result.
var shootUntilRefused = define("shoot-until-refused", func(s *stage, _ words) (any, error) {
	for i := 0; ; i++ {
		s.pub = testkit.Must(s.session.DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: 4096}))
		if _, err := s.pub.Put(ctx, fmt.Append(nil, i)); errors.Is(err, ipc.ErrLimit) {
			return i, nil
		} else if err := errors.Join(err, s.pub.Close()); err != nil {
			return nil, err
		}
	}
})

// overrun fills the way to a stopped subscriber, and checks that nothing is lost.
func overrun(t *testing.T, pub, sub actor, cause string) {
	t.Helper()
	sub.Stop()
	sent := pub.number(shootUntilRefused)
	testkit.Mentions(t, pub.fails(ipc.ErrLimit, say, sent), cause, sub.name)
	sub.Continue()
	for i := range sent {
		sub.gives(i, hear)
	}
	pub.gives(1, say, sent)
	sub.takes(fmt.Sprint(sent))
}

// The kernel counts descriptors in flight for each user, so this has one to itself.
func TestTooManyDescriptorsInFlight(t *testing.T) {
	s := newScene(t)
	user := 100_000 + os.Getpid()
	s.giveTo(user, user, 0o700)
	sub := s.as(user).do(open).do(subscribe, "k", "fifo", 1)
	overrun(t, s.as(user).do(limit, unix.RLIMIT_NOFILE, 64).do(open), sub, "in flight")
}

func TestNoLockedMemoryAndNoPrivilege(t *testing.T) {
	s := newScene(t)
	both := []actor{s.unprivileged(alice), s.unprivileged(alice)}
	together(both, limit, unix.RLIMIT_MEMLOCK, 0)
	together(both, open)
	pub, sub := both[0].do(publishFixed, "k"), both[1].do(subscribe, "k", "fifo", 4)
	pub.do("begin", send, 1, 50, 1<<20)
	sub.do(consume, 1, 50, 1<<20)
	pub.gives(50, "finish")
}
