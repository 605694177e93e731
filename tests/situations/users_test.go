package situations

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// The IDs are only numbers, and need no account.
const (
	team                 = 64_100
	alice, bob, outsider = 64_101, 64_102, 64_103
)

// become UID GROUP...
var become = action("become", func(_ *state, w words) error {
	var groups []int
	for i := range w[1:] {
		groups = append(groups, w.int(1+i))
	}
	unix.Umask(0o077)
	return errors.Join(syscall.Setgroups(groups), syscall.Setgid(w.int(0)), syscall.Setuid(w.int(0)))
})

// as starts a process as another user, or skips the test.
func (f *fixture) as(ids ...any) process {
	f.T.Helper()
	a := f.start()
	if _, err := a.try(append([]any{become}, ids...)...); err != nil {
		f.T.Skipf("this needs root, to be other users: %v", err)
	}
	return a
}

// giveDirTo makes the domain's directory, where other users can reach it.
func (f *fixture) giveDirTo(user, group int, mode fs.FileMode) {
	f.T.Helper()
	parent := filepath.Dir(f.Dir)
	testkit.OK(f.T, errors.Join(os.MkdirAll(f.Dir, 0o700), os.Chmod(parent, 0o777), os.Chmod(filepath.Dir(parent), 0o755)))
	if err := os.Chown(f.Dir, user, group); err != nil {
		f.T.Skipf("this needs root, to give a directory away: %v", err)
	}
	testkit.OK(f.T, os.Chmod(f.Dir, mode))
}

func TestUsersShareAGroupDirectory(t *testing.T) {
	t.Parallel()
	for _, mode := range []fs.FileMode{0o770, 0o775, 0o770 | fs.ModeSetgid} {
		t.Run(mode.String(), func(t *testing.T) {
			f := newParallelFixture(t)
			f.giveDirTo(0, team, mode)
			for _, users := range [][]int{{alice, bob}, {bob, alice}} {
				both := []process{f.as(users[0], team), f.as(users[1], team)}
				together(both, open)
				together(both, declareSubscriber, "k", "ends", 4)
				together(both, declarePublisher, "k")
				both[0].expectResult(2, putTexts, "one")
				both[1].expectResult(2, putTexts, "two")
				both[0].expectOnly("one", "two")
				both[1].expectOnly("one", "two")
				testkit.Mentions(t, f.as(outsider).expectError(fs.ErrPermission, open), f.Dir)

				both[0].Kill()
				both[1].expectResult(ipc.Died, recv)
				f.expectEntries(2)
				both[1].do(closeSession)
				f.expectEntries(0)
			}
		})
	}
}

func TestSharedDomainIsSharedAgainAfterDeletion(t *testing.T) {
	f := newParallelFixture(t)
	f.giveDirTo(0, team, 0o770)
	sub := f.as(alice, team).do(open).do(declareSubscriber, "k", "fifo", 1)
	testkit.OK(t, os.Rename(f.Dir, f.Dir+".gone"))
	sub.do(awaitUpkeep)
	f.as(bob, team).do(open).expectResult(1, sessionPut, "k", "again")
	sub.expectOnly("again")
	_ = f.as(outsider).expectError(fs.ErrPermission, open)
}

// withOwnDefault is withOwnMounts for processes that use the default directory, in
// a /dev/shm of the test's own.
func withOwnDefault(t *testing.T, body func(f *fixture, path string)) {
	withOwnMounts(t, func(f *fixture) {
		mountSmall(t, "/dev/shm", "1777")
		f.Dir = ""
		f.options.Env = []string{"SAMEPAGE_DIR="}
		body(f, fmt.Sprint("/dev/shm/samepage-", os.Geteuid()))
	})
}

// expectRefusal checks the error, and that its remedy works.
func (f *fixture) expectRefusal(path string) {
	f.T.Helper()
	a := f.start()
	testkit.Mentions(f.T, a.expectError(fs.ErrPermission, open), path, "remove it", "SAMEPAGE_DIR")
	testkit.Equal(f.T, "entries made there", len(testkit.Must(os.ReadDir(path))), 0)
	testkit.OK(f.T, os.Remove(path))
	a.do(open)
	testkit.Equal(f.T, "the new directory's mode", testkit.Must(os.Lstat(path)).Mode(), fs.ModeDir|0o700)
}

func TestDefaultDirectoryIsASymlink(t *testing.T) {
	withOwnDefault(t, func(f *fixture, path string) {
		testkit.OK(t, os.Symlink(t.TempDir(), path))
		f.expectRefusal(path)
	})
}

func TestDefaultDirectoryBelongsToAnother(t *testing.T) {
	withOwnDefault(t, func(f *fixture, path string) {
		testkit.OK(t, os.Mkdir(path, 0o777))
		if err := os.Chown(path, alice, alice); err != nil {
			t.Skipf("this needs root, to give a directory away: %v", err)
		}
		f.expectRefusal(path)
	})
}

func TestDefaultDirectoryIsReplacedWhileInUse(t *testing.T) {
	withOwnDefault(t, func(f *fixture, path string) {
		pub := f.publisher("k")
		stranger := &fixture{Fixture: ipctest.NewUnchecked(t)}
		eavesdropper := stranger.subscriber("k", "ends", 1)
		pub.Stop()
		testkit.OK(t, errors.Join(os.RemoveAll(path), os.Symlink(stranger.Dir, path)))
		pub.Continue()
		pub.awaitLog("cannot enter the domain again", "SAMEPAGE_DIR")
		pub.expectResult(0, putTexts, "private")
		pub.do(closePublisher)    // reads the domain, for its last subscribers
		eavesdropper.expectOnly() // an end would show that it was sent the pool
		stranger.expectEntries(1)
	})
}
