package testkit

import (
	"os"
	"testing"

	"github.com/samepage-ipc/samepage/shm"
)

var scratch = shm.Format{Name: "samepage-test", Version: 1}

// Shared is zeroed memory that a test and its children can all write.
type Shared struct {
	Bytes []byte
	t     testing.TB
	file  *os.File
}

// Share maps size bytes until the test ends.
func Share(t testing.TB, size int) Shared {
	segment := Must(shm.New(scratch, size, shm.ReadWrite))
	t.Cleanup(func() { OK(t, segment.Close()) })
	return Shared{segment.Bytes(), t, segment.File()}
}

// Start is [Start] for a child that calls [Parent.Shared].
func (s Shared) Start(role string, args ...any) *Child {
	s.t.Helper()
	return StartWith(s.t, Options{Files: []*os.File{s.file}}, role, args...)
}

// Shared maps the memory from [Shared.Start]. Call it once.
func (p *Parent) Shared() []byte {
	return Must(shm.Attach(p.File(0), scratch, shm.ReadWrite)).Bytes()
}
