package shm_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testproc"
	"github.com/samepage-ipc/samepage/shm"
)

func namedWriterRole(p *testproc.Parent) error {
	copy(testproc.Must(shm.Open(p.Args[0], format, shm.ReadWrite)).Bytes(), "child")
	p.Send("written")
	p.ReadLine()
	return nil
}

func TestNamedSegmentOutlivesItsUsers(t *testing.T) {
	testproc.NoLeaks(t)
	path := filepath.Join(t.TempDir(), "segment")
	owner := testproc.Must(shm.Create(path, format, 1<<20, 0o666))
	testproc.Equal(t, "permissions", testproc.Must(os.Stat(path)).Mode(), 0o666)
	if got := allocated(t, owner.File()); got < 1<<20 {
		t.Errorf("only %d bytes are allocated", got)
	}

	writer := testproc.Start(t, "named-writer", path)
	writer.Expect("written")
	testproc.Equal(t, "the owner's view", string(owner.Bytes()[:5]), "child")
	writer.Kill()
	testproc.OK(t, owner.Close())

	late := closing(t, testproc.Must(shm.Open(path, format, shm.ReadOnly)))
	testproc.OK(t, os.Remove(path))
	testproc.Equal(t, "a later view", string(late.Bytes()[:5]), "child")
	testproc.Is(t, errOf(shm.Open(path, format, shm.ReadOnly)), fs.ErrNotExist)
}

func TestCreateLeavesAnExistingSegmentAlone(t *testing.T) {
	testproc.NoLeaks(t)
	dir := t.TempDir()
	path := filepath.Join(dir, "segment")
	closing(t, testproc.Must(shm.Create(path, format, 10, 0o600))).Bytes()[0] = 7
	testproc.Is(t, errOf(shm.Create(path, format, 20, 0o600)), fs.ErrExist)
	testproc.Equal(t, "first byte", closing(t, testproc.Must(shm.Open(path, format, shm.ReadOnly))).Bytes()[0], 7)
	testproc.Equal(t, "files", len(testproc.Must(os.ReadDir(dir))), 1)
	testproc.Is(t, errOf(shm.Create(filepath.Join(dir, "absent", "segment"), format, 10, 0o600)), fs.ErrNotExist)
}

func TestNamedSegmentAppearsWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "segment")
	for range 100 {
		created := make(chan *shm.Segment)
		go func() { created <- testproc.Must(shm.Create(path, format, 1<<16, 0o600)) }()
		opened, err := shm.Open(path, format, shm.ReadOnly)
		for errors.Is(err, fs.ErrNotExist) {
			opened, err = shm.Open(path, format, shm.ReadOnly)
		}
		testproc.OK(t, errors.Join(err, (<-created).Close()))
		testproc.OK(t, errors.Join(opened.Close(), os.Remove(path)))
	}
}

func smallQuotaRole(p *testproc.Parent) error {
	testproc.Check(unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1 << 16, Max: 1 << 16}))
	before := testproc.Count()
	p.Send(errors.Is(errOf(shm.Create(p.Args[0], format, 1<<20, 0o600)), unix.EFBIG),
		errors.Is(errOf(shm.New(format, 1<<20, shm.ReadOnly)), unix.EFBIG),
		testproc.Count().Descriptors-before.Descriptors)
	return nil
}

func TestFailedAllocationLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	testproc.Start(t, "small-quota", filepath.Join(dir, "segment")).Expect(true, true, 0)
	testproc.Equal(t, "files", len(testproc.Must(os.ReadDir(dir))), 0)
}
