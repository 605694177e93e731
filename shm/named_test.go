package shm_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/shm"
)

func namedWriterRole(p *testkit.Parent) error {
	copy(testkit.Must(shm.Open(p.Args[0], format, shm.ReadWrite)).Bytes(), "child")
	p.Send("written")
	p.ReadLine()
	return nil
}

func TestNamedSegmentOutlivesItsUsers(t *testing.T) {
	testkit.NoLeaks(t)
	path := filepath.Join(t.TempDir(), "segment")
	owner := testkit.Must(shm.Create(path, format, 1<<20, 0o666))
	testkit.Equal(t, "permissions", testkit.Must(os.Stat(path)).Mode(), 0o666)
	if got := allocated(t, owner.File()); got < 1<<20 {
		t.Errorf("only %d bytes are allocated", got)
	}

	writer := testkit.Start(t, "named-writer", path)
	writer.Expect("written")
	testkit.Equal(t, "the owner's view", string(owner.Bytes()[:5]), "child")
	writer.Kill()
	testkit.OK(t, owner.Close())

	late := closing(t, testkit.Must(shm.Open(path, format, shm.ReadOnly)))
	testkit.OK(t, os.Remove(path))
	testkit.Equal(t, "a later view", string(late.Bytes()[:5]), "child")
	testkit.Is(t, errOf(shm.Open(path, format, shm.ReadOnly)), fs.ErrNotExist)
}

func TestCreateLeavesAnExistingSegmentAlone(t *testing.T) {
	testkit.NoLeaks(t)
	dir := t.TempDir()
	path := filepath.Join(dir, "segment")
	closing(t, testkit.Must(shm.Create(path, format, 10, 0o600))).Bytes()[0] = 7
	testkit.Is(t, errOf(shm.Create(path, format, 20, 0o600)), fs.ErrExist)
	testkit.Equal(t, "first byte", closing(t, testkit.Must(shm.Open(path, format, shm.ReadOnly))).Bytes()[0], 7)
	testkit.Equal(t, "files", len(testkit.Must(os.ReadDir(dir))), 1)
	testkit.Is(t, errOf(shm.Create(filepath.Join(dir, "absent", "segment"), format, 10, 0o600)), fs.ErrNotExist)
}

func TestNamedSegmentAppearsWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "segment")
	for range 100 {
		created := make(chan *shm.Segment)
		go func() { created <- testkit.Must(shm.Create(path, format, 1<<16, 0o600)) }()
		opened, err := shm.Open(path, format, shm.ReadOnly)
		for errors.Is(err, fs.ErrNotExist) {
			opened, err = shm.Open(path, format, shm.ReadOnly)
		}
		testkit.OK(t, errors.Join(err, (<-created).Close()))
		testkit.OK(t, errors.Join(opened.Close(), os.Remove(path)))
	}
}

func smallQuotaRole(p *testkit.Parent) error {
	testkit.Check(unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1 << 16, Max: 1 << 16}))
	before := testkit.Count()
	p.Send(errors.Is(errOf(shm.Create(p.Args[0], format, 1<<20, 0o600)), unix.EFBIG),
		errors.Is(errOf(shm.New(format, 1<<20, shm.ReadOnly)), unix.EFBIG),
		testkit.Count().Descriptors-before.Descriptors)
	return nil
}

func TestFailedAllocationLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	testkit.Start(t, "small-quota", filepath.Join(dir, "segment")).Expect(true, true, 0)
	testkit.Equal(t, "files", len(testkit.Must(os.ReadDir(dir))), 0)
}
