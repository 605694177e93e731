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
	mu      sync.RWMutex // held to change records or released, and never while waiting
	records []record
	// released is the abandoned generations whose slots this process has released. Their
	// records may since have been overwritten, to say that later generations are abandoned.
	released []generationRange
}

// generationRange is the generations from first to last, inclusive.
type generationRange struct{ first, last uint64 }

// New makes the fences of so many slots.
func New(slots int) (*Table, error) {
	segment, err := shm.New(format, slots*recordBytes, shm.ReadWrite)
	if err != nil {
		return nil, err
	}
	return newTable(segment)
}

// Attach maps the fences behind another process's [Table.File].
func Attach(file *os.File) (*Table, error) {
	segment, err := shm.Attach(file, format, shm.ReadWrite)
	if err != nil {
		return nil, err
	}
	return newTable(segment)
}

// newTable takes over a segment, which it closes if that is too large.
func newTable(segment *shm.Segment) (*Table, error) {
	if slots := len(segment.Bytes()) / recordBytes; slots > MaxSlots {
		return nil, errors.Join(fmt.Errorf("%d fences exceed the limit of %d", slots, MaxSlots), segment.Close())
	}
	return &Table{segment: segment, records: recordsOf(segment.Bytes())}, nil
}

// File returns the descriptor of a table made by [New].
func (t *Table) File() *os.File { return t.segment.File() }

// Bytes returns the memory, for a driver to register.
func (t *Table) Bytes() []byte { return t.segment.Bytes() }

// Abandon marks each pending write as abandoned, lets its consumers past it, and returns how many
// there were.
func (t *Table) Abandon() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return abandon(t.records)
}

func abandon(records []record) (abandoned int) {
	for i := range records {
		r := &records[i]
		if generation := r.committed.Load(); r.written.Load() < generation {
			// Pairs with the loads in State: whoever is let past by the second store
			// finds the first. One word would not do, since a dying process's GPU can
			// still write it, after a consumer has gone ahead.
			r.abandoned.Store(generation)
			r.written.Store(generation)
			abandoned++
		}
	}
	return abandoned
}

// Close unmaps the table. Its fences go on giving their last state, but for
// those that were Pending, which become Abandoned, since their writes cannot be seen any more.
func (t *Table) Close() error {
	last := make([]record, len(t.records))
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range last {
		last[i].written.Store(t.records[i].written.Load())
		last[i].committed.Store(t.records[i].committed.Load())
		last[i].abandoned.Store(t.records[i].abandoned.Load())
	}
	abandon(last)
	t.records = last
	return t.segment.Close()
}

// Fence is one write of one slot. The zero value stands for a tensor that the host wrote.
type Fence struct {
	Table      *Table
	Slot       int
	Generation uint64
}

// Commit announces a write, and must be called before that is enqueued. The slot's last fence must not
// be Pending.
func (f Fence) Commit() {
	// Pairs, through the publishing of the sample, with the load in Abandon.
	f.Table.records[f.Slot].committed.Store(f.Generation)
}

// Committed reports whether the fence is in the table and has been announced, so that [Table.Abandon]
// would end any wait for it.
func (f Fence) Committed() bool {
	return f.Slot < len(f.Table.records) && f.Generation <= f.Table.records[f.Slot].committed.Load()
}

// Abandon is [Table.Abandon] for one committed fence.
func (f Fence) Abandon() {
	f.Table.mu.RLock()
	defer f.Table.mu.RUnlock()
	abandon(f.Table.records[f.Slot:][:1])
}

// Finished reports whether a stream has written at [Fence.FinishedOffset].
func (f Fence) Finished() bool { return f.Table.records[f.Slot].finished.Load() >= f.Generation }

// MarkWritten lets consumers past a fence that has Finished, as its stream would have.
func (f Fence) MarkWritten() { f.Table.records[f.Slot].written.Store(f.Generation) }

// KeepIfAbandoned makes a fence that is Abandoned stay so after its slot has been reused. Call it
// before releasing the slot.
func (f Fence) KeepIfAbandoned() {
	if f.State() != Abandoned {
		return
	}
	t := f.Table
	t.mu.Lock()
	defer t.mu.Unlock()
	switch last := len(t.released) - 1; {
	case t.wasAbandoned(f.Generation):
	case last >= 0 && t.released[last].last+1 == f.Generation:
		t.released[last].last++
	default:
		t.released = append(t.released, generationRange{first: f.Generation, last: f.Generation})
	}
}

// wasAbandoned reports whether KeepIfAbandoned has kept a generation. It needs the lock.
func (t *Table) wasAbandoned(generation uint64) bool {
	return slices.ContainsFunc(t.released, func(r generationRange) bool { return r.first <= generation && generation <= r.last })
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
	r := &f.Table.records[f.Slot]
	written := r.written.Load() // before abandoned; pairs with the stores in abandon
	abandoned := r.abandoned.Load()
	switch {
	case abandoned == f.Generation, abandoned > f.Generation && f.Table.wasAbandoned(f.Generation):
		return Abandoned
	case written < f.Generation:
		return Pending
	}
	return Written
}
