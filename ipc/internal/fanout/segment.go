package fanout

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/populate"
	"github.com/samepage-ipc/samepage/ipc/internal/descriptors"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
	"github.com/samepage-ipc/samepage/shm"
)

// segment is the file that holds a publisher's memory: the slots of a fixed pool, if there is
// one, and then an arena. It is that arena's [slab.Memory].
type segment struct {
	file        *os.File
	view        *mapping.View
	arenaOffset int
}

// create makes the file and maps its start. The file cannot be sealed against writing, since that forbids freeing
// pages too. Instead subscribers get a read-only descriptor, and the file's mode keeps them from opening another.
func (s *segment) create(size int, dense bool) (err error) {
	s.file, err = shm.NewFile(link.PoolFormat, size)
	if err != nil {
		return err
	}
	descriptors.Count(1)
	err = s.file.Chmod(0o444)
	if err == nil {
		s.view, err = mapping.Open(s.file, mapping.Options{
			Format: link.PoolFormat,
			Access: shm.ReadWrite,
			Bytes:  s.arenaOffset + link.InitialMapBytes,
			Dense:  dense,
		})
	}
	if err != nil {
		s.closeFile()
	}
	return err
}

func (s *segment) closeFile() {
	_ = s.file.Close() // it is only in memory
	descriptors.Count(-1)
}

// populateSlots makes a fixed pool take all its memory, so that no loan meets a page fault.
func (s *segment) populateSlots() error {
	return populate.ForWriting(s.view.WithHeader()[:shm.HeaderSize+s.arenaOffset])
}

func (s *segment) openReadOnly() (*os.File, error) {
	name := fmt.Sprintf("/proc/thread-self/fd/%d", s.file.Fd())
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), s.file.Name()), nil
}

// punchHole frees a range of the segment. It does nothing once the file is closed, and if it fails the
// pages only stay resident. It needs no gate.
func (s *segment) punchHole(offset, n int) {
	raw, err := s.file.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		_ = unix.Fallocate(int(fd), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(shm.HeaderSize+offset), int64(n))
	})
}

func (s *segment) Map(n int, lent bool) ([]byte, error) {
	err := link.GrowPool(s.view, s.arenaOffset, s.arenaOffset+n, lent)
	return s.view.Bytes()[s.arenaOffset:], err
}

func (s *segment) UnmapOld()          { s.view.UnmapOld() }
func (s *segment) Free(offset, n int) { s.punchHole(s.arenaOffset+offset, n) }
