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
	"github.com/samepage-ipc/samepage/ipc"
)

// The IDs are only numbers, and need no account.
const (
	team                 = 64_100
	alice, bob, outsider = 64_101, 64_102, 64_103
)

// become UID GROUP...
var become = action("become", func(_ *stage, w words) error {
	var groups []int
	for i := range w[1:] {
		groups = append(groups, w.int(1+i))
	}
	unix.Umask(0o077)
	return errors.Join(syscall.Setgroups(groups), syscall.Setgid(w.int(0)), syscall.Setuid(w.int(0)))
})

// as starts an actor as another user, or skips the test.
func (s *scene) as(ids ...any) actor {
	s.t.Helper()
	a := s.start()
	if _, err := a.try(append([]any{become}, ids...)...); err != nil {
		s.t.Skipf("this needs root, to be other users: %v", err)
	}
	return a
}

// giveTo makes the domain's directory, where other users can reach it.
func (s *scene) giveTo(user, group int, mode fs.FileMode) {
	s.t.Helper()
	parent := filepath.Dir(s.dir)
	testkit.OK(s.t, errors.Join(os.MkdirAll(s.dir, 0o700), os.Chmod(parent, 0o777), os.Chmod(filepath.Dir(parent), 0o755)))
	if err := os.Chown(s.dir, user, group); err != nil {
		s.t.Skipf("this needs root, to give a directory away: %v", err)
	}
	testkit.OK(s.t, os.Chmod(s.dir, mode))
}

func TestUsersShareAGroupDirectory(t *testing.T) {
	t.Parallel()
	for _, mode := range []fs.FileMode{0o770, 0o775, 0o770 | fs.ModeSetgid} {
		t.Run(mode.String(), func(t *testing.T) {
			s := newScene(t)
			s.giveTo(0, team, mode)
			for _, users := range [][]int{{alice, bob}, {bob, alice}} {
				both := []actor{s.as(users[0], team), s.as(users[1], team)}
				together(both, open)
				together(both, subscribe, "k", "ends", 4)
				together(both, publish, "k")
				both[0].gives(2, say, "one")
				both[1].gives(2, say, "two")
				both[0].takes("one", "two")
				both[1].takes("one", "two")
				testkit.Mentions(t, s.as(outsider).fails(fs.ErrPermission, open), s.dir)

				both[0].Kill()
				both[1].gives(ipc.Died, hear)
				s.expectEntries(2)
				both[1].do(closeSession)
				s.expectEntries(0)
			}
		})
	}
}

func TestSharedDomainIsSharedAgainAfterDeletion(t *testing.T) {
	s := newScene(t)
	s.giveTo(0, team, 0o770)
	sub := s.as(alice, team).do(open).do(subscribe, "k", "fifo", 1)
	testkit.OK(t, os.Rename(s.dir, s.dir+".gone"))
	sub.do(twoSeconds)
	s.as(bob, team).do(open).gives(1, put, "k", "again")
	sub.takes("again")
	_ = s.as(outsider).fails(fs.ErrPermission, open)
}

// withOwnDefault is withOwnMounts for actors that use the default directory, in
// a /dev/shm of the test's own.
func withOwnDefault(t *testing.T, body func(s *scene, path string)) {
	withOwnMounts(t, func(s *scene) {
		mountSmall(t, "/dev/shm", "1777")
		s.dir, s.options.Env = "", []string{"SAMEPAGE_DIR="}
		body(s, fmt.Sprint("/dev/shm/samepage-", os.Geteuid()))
	})
}

// expectRefusal checks the error, and that its remedy works.
func (s *scene) expectRefusal(path string) {
	s.t.Helper()
	a := s.start()
	testkit.Mentions(s.t, a.fails(fs.ErrPermission, open), path, "remove it", "SAMEPAGE_DIR")
	testkit.Equal(s.t, "entries made there", len(testkit.Must(os.ReadDir(path))), 0)
	testkit.OK(s.t, os.Remove(path))
	a.do(open)
	testkit.Equal(s.t, "the new directory's mode", testkit.Must(os.Lstat(path)).Mode(), fs.ModeDir|0o700)
}

func TestDefaultDirectoryIsASymlink(t *testing.T) {
	withOwnDefault(t, func(s *scene, path string) {
		testkit.OK(t, os.Symlink(t.TempDir(), path))
		s.expectRefusal(path)
	})
}

func TestDefaultDirectoryBelongsToAnother(t *testing.T) {
	withOwnDefault(t, func(s *scene, path string) {
		testkit.OK(t, os.Mkdir(path, 0o777))
		if err := os.Chown(path, alice, alice); err != nil {
			t.Skipf("this needs root, to give a directory away: %v", err)
		}
		s.expectRefusal(path)
	})
}

func TestDefaultDirectoryIsReplacedWhileInUse(t *testing.T) {
	withOwnDefault(t, func(s *scene, path string) {
		pub, elsewhere := s.publisher("k"), t.TempDir()
		stranger := &scene{t: t, dir: elsewhere}
		eavesdropper := stranger.subscriber("k", "ends", 1)
		pub.Stop()
		testkit.OK(t, errors.Join(os.RemoveAll(path), os.Symlink(elsewhere, path)))
		pub.Continue()
		pub.logs("cannot enter the domain again", "SAMEPAGE_DIR")
		pub.gives(0, say, "private")
		pub.do(closePublisher) // reads the domain, for its last subscribers
		eavesdropper.takes()   // an end would show that it was sent the pool
		stranger.expectEntries(1)
	})
}
