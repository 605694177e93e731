// Package fence says whether a GPU stream has finished writing a slot.
//
// The fences lie in host memory that the producer and all consumers can write. A
// consumer can therefore let its own streams past a dead producer's fence with two
// stores, and no call into a driver that may be waiting for those very streams.
package fence

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/samepage-ipc/samepage/shm"
)

// MaxSlots is the most fences in a table.
const MaxSlots = 1 << 16

// Table is one process's mapping of the fences of a pool.
type Table struct {
	segment *shm.Segment
	mu      sync.RWMutex // held to change lines or lost, and never while waiting
	lines   []line
	// lost is the abandoned generations that this process has let go of. Their
	// lines may have gone on to say the same of later ones.
	lost []span
}

// span is the generations from first to last.
type span struct{ first, last uint64 }

// New makes the fences of so many slots.
func New(slots int) (*Table, error) { return over(shm.New(format, slots*lineBytes, shm.ReadWrite)) }

// Attach maps the fences behind another process's [Table.File].
func Attach(file *os.File) (*Table, error) { return over(shm.Attach(file, format, shm.ReadWrite)) }

func over(segment *shm.Segment, err error) (*Table, error) {
	if err != nil {
		return nil, err
	}
	if slots := len(segment.Bytes()) / lineBytes; slots > MaxSlots {
		return nil, errors.Join(fmt.Errorf("%d fences exceed the limit of %d", slots, MaxSlots), segment.Close())
	}
	return &Table{segment: segment, lines: linesOf(segment.Bytes())}, nil
}

// File returns the descriptor of a table made by [New].
func (t *Table) File() *os.File { return t.segment.File() }

// Bytes returns the memory, for a driver to register.
func (t *Table) Bytes() []byte { return t.segment.Bytes() }

// Abandon ends the wait for each write that has not come, and marks its tensor.
func (t *Table) Abandon() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return abandon(t.lines)
}

func abandon(lines []line) (abandoned int) {
	for i := range lines {
		l := &lines[i]
		if generation := l.committed.Load(); l.written.Load() < generation {
			// Pairs with the loads in State: whoever is let past by the second store
			// finds the first. One word would not do, since a dying process's GPU can
			// still write it, after a consumer has gone ahead.
			l.abandoned.Store(generation)
			l.written.Store(generation)
			abandoned++
		}
	}
	return abandoned
}

// Close unmaps the table. Its fences go on giving their last state, but for
// those that were Pending, which nobody can vouch for any more.
func (t *Table) Close() error {
	last := make([]line, len(t.lines))
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range last {
		last[i].written.Store(t.lines[i].written.Load())
		last[i].committed.Store(t.lines[i].committed.Load())
		last[i].abandoned.Store(t.lines[i].abandoned.Load())
	}
	abandon(last)
	t.lines = last
	return t.segment.Close()
}

// Fence is one write of one slot. The zero value stands for a tensor that the host wrote.
type Fence struct {
	Table      *Table
	Slot       int
	Generation uint64
}

// Commit precedes the enqueuing of the write. The slot's last fence must not be Pending.
func (f Fence) Commit() {
	// Pairs, through the publishing of the sample, with the load in Abandon.
	f.Table.lines[f.Slot].committed.Store(f.Generation)
}

// Committed reports whether the fence is one that [Table.Abandon] would end the wait for.
func (f Fence) Committed() bool {
	return f.Slot < len(f.Table.lines) && f.Generation <= f.Table.lines[f.Slot].committed.Load()
}

// Abandon is [Table.Abandon] for one committed fence.
func (f Fence) Abandon() {
	f.Table.mu.RLock()
	defer f.Table.mu.RUnlock()
	abandon(f.Table.lines[f.Slot:][:1])
}

// Finished reports whether a stream has written at [Fence.FinishedOffset].
func (f Fence) Finished() bool { return f.Table.lines[f.Slot].finished.Load() >= f.Generation }

// Vouch lets consumers past a fence that has Finished, as its stream would have.
func (f Fence) Vouch() { f.Table.lines[f.Slot].written.Store(f.Generation) }

// Remember precedes the release of a slot, so that the fence stays Abandoned if it is.
func (f Fence) Remember() {
	if f.State() != Abandoned {
		return
	}
	t := f.Table
	t.mu.Lock()
	defer t.mu.Unlock()
	switch last := len(t.lost) - 1; {
	case t.hasLost(f.Generation):
	case last >= 0 && t.lost[last].last+1 == f.Generation:
		t.lost[last].last++
	default:
		t.lost = append(t.lost, span{f.Generation, f.Generation})
	}
}

func (t *Table) hasLost(generation uint64) bool {
	return slices.ContainsFunc(t.lost, func(s span) bool { return s.first <= generation && generation <= s.last })
}

// State is how a write has fared.
type State uint8

// The states.
const (
	Written State = iota
	Pending
	Abandoned
)

// State returns the fence's state.
func (f Fence) State() State {
	if f.Generation == 0 {
		return Written
	}
	f.Table.mu.RLock()
	defer f.Table.mu.RUnlock()
	l := &f.Table.lines[f.Slot]
	switch written := l.written.Load(); { // first; pairs with the stores in Abandon
	case l.abandoned.Load() == f.Generation, l.abandoned.Load() > f.Generation && f.Table.hasLost(f.Generation):
		return Abandoned
	case written < f.Generation:
		return Pending
	}
	return Written
}
