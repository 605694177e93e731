package fanout

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fsize"
	"github.com/samepage-ipc/samepage/internal/populate"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/descriptors"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
	"github.com/samepage-ipc/samepage/shm"
)

const (
	minEnvelopeBytes = 16 << 20
	maxEnvelopeBytes = 1 << 30
)

// memory is a publisher's segment, and the pools in it.
type memory struct {
	segment
	arena     *slab.Arena
	payloads  *slab.Pool
	envelopes *slab.Pool // apart, so that they take none of the budget
	chunks    *slab.Pool // of the dictionary

	touchedBytes int   // of a fixed pool that takes its memory at once
	shortened    error // why the arena is smaller than it should be
}

// segment is a pool's file, and the [slab.Memory] of the arena in it.
type segment struct {
	file    *os.File
	view    *mapping.View
	arenaAt int
}

func wholePages(n int) int { return (n + slab.PageSize - 1) &^ (slab.PageSize - 1) }

func (m *memory) open(config *Config) error {
	budget, fixed := wholePages(config.PoolBytes), config.Slots > 0
	if fixed {
		budget = wholePages(slab.FixedSize(config.Slots, config.SlotBytes))
		m.arenaAt = budget
	}
	envelopes := wholePages(min(max(budget/4, minEnvelopeBytes), maxEnvelopeBytes))
	least := budget - m.arenaAt + envelopes + link.DictionaryBytes
	fits := (fsize.Limit() - shm.HeaderSize - m.arenaAt - link.PoolPadding) &^ (slab.PageSize - 1)
	arenaBytes := max(min(slab.ArenaSize(least), fits), least)
	m.shortened = fsize.Check(shm.HeaderSize + m.arenaAt + slab.ArenaSize(least) + link.PoolPadding)

	touched := fixed && !config.Untouched
	err := m.create(m.arenaAt+arenaBytes+link.PoolPadding, touched)
	if err != nil {
		return err
	}
	if m.arena, err = slab.NewArena(&m.segment, arenaBytes, cmp.Or(budget-m.arenaAt, envelopes)); err == nil && fixed {
		m.payloads, err = slab.NewFixed(m.view.Bytes(), config.Slots, config.SlotBytes)
	}
	if err == nil && touched {
		m.touchedBytes, err = budget, m.touch()
	}
	if err != nil {
		m.view.Close()
		m.closeFile()
		return err
	}
	if !fixed {
		m.payloads = m.arena.NewPool(budget)
	}
	m.payloads.LimitLoanSize(cmp.Or(config.SlotBytes, config.PoolBytes))
	m.payloads.Owner = config.Owner
	m.envelopes, m.chunks = m.arena.NewPool(envelopes), m.arena.NewPool(link.DictionaryBytes)
	return nil
}

// freeUnused gives back every page that no sample or loan lies in.
func (m *memory) freeUnused() {
	m.payloads.CloseHole()
	m.envelopes.CloseHole()
	for offset, n := range m.payloads.FreeSlots() {
		m.punch(offset, n)
	}
	m.arena.FreeUnused()
}

// create makes the file. It cannot be sealed against writing, since that forbids freeing pages too.
// Instead subscribers get a read-only descriptor, and its mode keeps them from opening another.
func (s *segment) create(size int, dense bool) (err error) {
	if s.file, err = shm.NewFile(link.PoolFormat, size); err != nil {
		return err
	}
	descriptors.Count(1)
	if err = s.file.Chmod(0o444); err == nil {
		s.view, err = mapping.Open(s.file, mapping.Options{
			Format: link.PoolFormat, Access: shm.ReadWrite, Bytes: s.arenaAt + link.InitialMapBytes, Dense: dense,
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

func (s *segment) touch() error {
	return populate.ForWriting(s.view.WithHeader()[:shm.HeaderSize+s.arenaAt])
}

func (s *segment) openReadOnly() (*os.File, error) {
	name := fmt.Sprintf("/proc/thread-self/fd/%d", s.file.Fd())
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), s.file.Name()), nil
}

// punch frees a range of the segment. It does nothing once the file is closed, and if it fails the pages only stay.
func (s *segment) punch(offset, n int) {
	if raw, err := s.file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.Fallocate(int(fd), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(shm.HeaderSize+offset), int64(n))
		})
	}
}

func (s *segment) Map(n int, lent bool) ([]byte, error) {
	err := link.GrowPool(s.view, s.arenaAt, s.arenaAt+n, lent)
	return s.view.Bytes()[s.arenaAt:], err
}

func (s *segment) UnmapOld()          { s.view.UnmapOld() }
func (s *segment) Free(offset, n int) { s.punch(s.arenaAt+offset, n) }
