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

// fillFileSystem uses all the space in the domain's file system, until free is called.
func (f *fixture) fillFileSystem() (free func()) {
	f.T.Helper()
	filler := filepath.Join(f.Dir, ".filler")
	testkit.Is(f.T, os.WriteFile(filler, make([]byte, 2<<20), 0o600), unix.ENOSPC)
	return func() { testkit.OK(f.T, os.Remove(filler)) }
}

// addUntilRefused returns the number of expressions that it could add.
var addUntilRefused = define("addUntilRefused", func(s *state, _ words) (any, error) {
	for i := 0; ; i++ {
		err := s.sub.Add(fmt.Sprint("extra/", i))
		if errors.Is(err, ipc.ErrLimit) {
			return i, nil
		}
		if err != nil {
			return nil, err
		}
	}
})

func TestSmallFileSystem(t *testing.T) {
	withOwnMounts(t, func(f *fixture) {
		mountSmall(t, f.Dir, "700")
		pub := f.publisher("k")
		sub := f.subscriber("k", "fifo", 4)
		pub.expectResult(4, send, 1, 4, 8<<20)

		opener := f.start()
		opened := 0
		_, err := opener.try(open)
		for err == nil {
			opened++
			_, err = opener.try(open)
		}
		testkit.Is(t, err, ipc.ErrLimit)
		testkit.Mentions(t, err, f.Dir, "no space left")
		f.expectEntries(2 + opened)
		if opened < 16 {
			t.Errorf("1 MiB has room for only %d more sessions", opened)
		}
		sub.do(consume, 1, 4, 8<<20)
	})
}

func TestFileSystemFillsAtEveryStepOfOpening(t *testing.T) {
	withOwnMounts(t, func(f *fixture) {
		mountSmall(t, f.Dir, "700")
		f.fillFileSystem()
		a := f.start()
		baseline := a.ask(usage)
		for size := int64(1 << 20); ; size -= int64(os.Getpagesize()) {
			testkit.OK(t, os.Truncate(filepath.Join(f.Dir, ".filler"), size))
			_, err := a.try(open)
			if err == nil {
				break
			}
			testkit.Is(t, err, ipc.ErrLimit)
			testkit.Mentions(t, err, f.Dir, "no space left")
			f.expectEntries(1) // the filler
			a.expectResult(baseline, usage)
		}
	})
}

func TestFullFileSystem(t *testing.T) {
	withOwnMounts(t, func(f *fixture) {
		mountSmall(t, f.Dir, "700")
		pub := f.publisher("k")
		sub := f.subscriber("k", "fifo", 4)
		both := f.subscriber("other", "fifo", 4).do(declarePublisher, "other")
		free := f.fillFileSystem()

		testkit.Mentions(t, f.start().expectError(ipc.ErrLimit, open), f.Dir, "no space left")
		refused := fmt.Sprint("extra/", both.number(addUntilRefused))
		testkit.Mentions(t, both.expectError(ipc.ErrLimit, add, refused), f.Dir, "no space left")
		pub.do("begin", send, 1, 100, 1<<20)
		sub.do(consume, 1, 100, 1<<20)
		pub.expectResult(100, "finish")

		// Taking a declaration back needs no space, or a full file system would keep it alive.
		both.do(remove, "other").do(closePublisher).do(closeSubscriber)
		free()
		f.subscriber("other", "fifo", 1).expectResult("0 0 0 0", counts)
		f.publisher("extra/0").expectResult(0, subscribers)
		both.do(declareSubscriber, refused, "fifo", 1)
		pub.expectResult(1, sessionPut, refused, "at-last")
		both.expectOnly("at-last")
	})
}

func TestEntryDeletedFromAFullFileSystem(t *testing.T) {
	withOwnMounts(t, func(f *fixture) {
		mountSmall(t, f.Dir, "700")
		pub := f.publisher("k")
		sub := f.subscriber("k", "fifo", 4)
		pub.expectResult(1, putTexts, "before")
		free := f.fillFileSystem()
		testkit.OK(t, os.RemoveAll(f.entryOf(sub)))
		sub.awaitLog("cannot enter the domain again", "no space left")
		pub.expectResult(1, putTexts, "during")
		free()
		sub.do(awaitUpkeep)
		f.publisher("k").expectResult(1, putTexts, "after")
		sub.expectOnly("before", "during", "after")
	})
}
