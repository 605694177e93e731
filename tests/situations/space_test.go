package situations

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// fillUp uses all the space in the domain's file system, until free is called.
func (s *scene) fillUp() (free func()) {
	s.t.Helper()
	filler := filepath.Join(s.dir, ".filler")
	testkit.Is(s.t, os.WriteFile(filler, make([]byte, 2<<20), 0o600), unix.ENOSPC)
	return func() { testkit.OK(s.t, os.Remove(filler)) }
}

// addUntilRefused gives the number of expressions that it could add.
var addUntilRefused = define("add-until-refused", func(s *stage, _ words) (any, error) {
	for i := 0; ; i++ {
		if err := s.sub.Add(fmt.Sprint("extra/", i)); errors.Is(err, ipc.ErrLimit) {
			return i, nil
		} else if err != nil {
			return nil, err
		}
	}
})

func TestSmallFileSystem(t *testing.T) {
	withOwnMounts(t, func(s *scene) {
		mountSmall(t, s.dir, "700")
		pub, sub := s.publisher("k"), s.subscriber("k", "fifo", 4)
		pub.gives(4, send, 1, 4, 8<<20)

		crowd, opened := s.start(), 0
		_, err := crowd.try(open)
		for ; err == nil; _, err = crowd.try(open) {
			opened++
		}
		testkit.Is(t, err, ipc.ErrLimit)
		testkit.Mentions(t, err, s.dir, "no space left")
		s.expectEntries(2 + opened)
		if opened < 16 {
			t.Errorf("1 MiB has room for only %d more sessions", opened)
		}
		sub.do(consume, 1, 4, 8<<20)
	})
}

func TestFileSystemFillsAtEveryStepOfOpening(t *testing.T) {
	withOwnMounts(t, func(s *scene) {
		mountSmall(t, s.dir, "700")
		s.fillUp()
		a := s.start()
		baseline := a.ask(usage)
		for size := int64(1 << 20); ; size -= int64(os.Getpagesize()) {
			testkit.OK(t, os.Truncate(filepath.Join(s.dir, ".filler"), size))
			_, err := a.try(open)
			if err == nil {
				break
			}
			testkit.Is(t, err, ipc.ErrLimit)
			testkit.Mentions(t, err, s.dir, "no space left")
			s.expectEntries(1) // the filler
			a.gives(baseline, usage)
		}
	})
}

func TestFullFileSystem(t *testing.T) {
	withOwnMounts(t, func(s *scene) {
		mountSmall(t, s.dir, "700")
		pub, sub := s.publisher("k"), s.subscriber("k", "fifo", 4)
		both := s.subscriber("other", "fifo", 4).do(publish, "other")
		free := s.fillUp()

		testkit.Mentions(t, s.start().fails(ipc.ErrLimit, open), s.dir, "no space left")
		refused := fmt.Sprint("extra/", both.number(addUntilRefused))
		testkit.Mentions(t, both.fails(ipc.ErrLimit, add, refused), s.dir, "no space left")
		pub.do("begin", send, 1, 100, 1<<20)
		sub.do(consume, 1, 100, 1<<20)
		pub.gives(100, "finish")

		// Taking a declaration back needs no space, or it would haunt the domain.
		both.do(remove, "other").do(closePublisher).do(closeSubscriber)
		free()
		s.subscriber("other", "fifo", 1).gives("0 0 0 0", counts)
		s.publisher("extra/0").gives(0, subscribers)
		both.do(subscribe, refused, "fifo", 1)
		pub.gives(1, put, refused, "at-last")
		both.takes("at-last")
	})
}

func TestEntryDeletedFromAFullFileSystem(t *testing.T) {
	withOwnMounts(t, func(s *scene) {
		mountSmall(t, s.dir, "700")
		pub, sub := s.publisher("k"), s.subscriber("k", "fifo", 4)
		pub.gives(1, say, "before")
		free := s.fillUp()
		testkit.OK(t, os.RemoveAll(s.entryOf(sub)))
		sub.logs("cannot enter the domain again", "no space left")
		pub.gives(1, say, "during")
		free()
		sub.do(twoSeconds)
		s.publisher("k").gives(1, say, "after")
		sub.takes("before", "during", "after")
	})
}
