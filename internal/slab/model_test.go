package slab_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

// holding is what the model knows of one loan, and of the buffer it becomes.
type holding struct {
	loan                    slab.Loan
	buffer                  slab.Buffer
	lead                    int
	offset, size, footprint int
	references              int
}

// model runs random operations on a pool, and keeps a map of who owns what.
type model struct {
	t       *testing.T
	random  *rand.Rand
	mem     []byte
	pool    *slab.Pool
	slots   int // of a fixed pool
	largest int

	held    []*holding
	ended   []slab.Loan
	owned   []bool // for each Align bytes
	touched int    // the end of the highest page ever lent
	peak    int
}

func TestAgainstModel(t *testing.T) {
	run := func(name string, seed, size, slots, largest int, create func([]byte) (*slab.Pool, error)) {
		t.Run(name, func(t *testing.T) {
			mem := make([]byte, size)
			m := &model{
				t: t, random: rand.New(rand.NewPCG(uint64(seed), 5)), mem: mem, pool: testkit.Must(create(mem)),
				slots: slots, largest: largest, owned: make([]bool, size/slab.Align),
			}
			m.run()
		})
	}
	for seed, pages := range []int{1, 2, 7, 32, 100} {
		run(fmt.Sprint(pages, " pages"), seed, pages*slab.PageSize, 0, pages*slab.PageSize, slab.New)
	}
	for seed, fixed := range [][2]int{{1, 1}, {63, 100}, {64, 64}, {65, 2100}, {130, 65}, {9, 4090}, {5, 10000}} {
		slots, size := fixed[0], fixed[1]
		run(fmt.Sprint(slots, " slots of ", size), seed, slab.FixedSize(slots, size), slots, size,
			func(mem []byte) (*slab.Pool, error) { return slab.NewFixed(mem, slots, size) })
	}
}

func (m *model) run() {
	for step := range 4000 {
		// Filling and draining alternately visits both a full pool and an empty one.
		if lendPercent := []int{70, 15}[step/500%2]; len(m.held) == 0 || m.random.IntN(100) < lendPercent {
			m.lend()
		} else {
			m.advance(m.random.IntN(len(m.held)))
		}
		m.compare()
	}
	for len(m.held) > 0 {
		m.advance(0)
	}
	m.compare()
	for range max(m.slots, 1) {
		testkit.Must(m.pool.Loan(m.largest))
	}
	testkit.Equal(m.t, "in use when full", m.pool.InUse(), m.pool.Size())
	if slices.Max(m.mem) != 0 {
		m.t.Error("the pool wrote to its memory")
	}
}

func (m *model) lend() {
	size := m.random.IntN(min(m.largest, 1<<m.random.IntN(17)) + 1)
	loan, reused := m.pool.LoanResident(size)
	if !reused {
		testkit.Equal(m.t, "LoanResident passed over free memory", m.mustFit(size, m.touched), false)
		var err error
		loan, err = m.pool.Loan(size)
		if err != nil {
			testkit.Is(m.t, err, slab.ErrExhausted)
			testkit.Equal(m.t, "Loan passed over free memory", m.mustFit(size, len(m.mem)), false)
			return
		}
	}
	h := &holding{loan: loan, offset: offsetIn(m.mem, loan), size: size, footprint: m.pool.Footprint(size)}
	testkit.Equal(m.t, "length and capacity", [2]int{len(loan.Bytes()), cap(loan.Bytes())}, [2]int{size, size})
	m.held = append(m.held, h)
	if size == 0 { // an empty slice has no address to go by
		m.share(h)
		h.offset = h.buffer.Offset()
	}
	if h.footprint < size || h.offset%slab.Align != 0 || size >= slab.PageSize && h.offset%slab.PageSize != 0 {
		m.t.Fatalf("%d bytes got %d at offset %d", size, h.footprint, h.offset)
	}
	if reused && m.slots == 0 && h.offset+h.footprint > m.touched {
		m.t.Fatalf("LoanResident lent up to %d, beyond %d", h.offset+h.footprint, m.touched)
	}
	m.mark(h.offset, h.footprint, true)
	m.touched, m.peak = max(m.touched, wholePages(h.offset+h.footprint)), max(m.peak, len(m.held))
}

// mustFit reports whether there is a free slot, or enough free pages in a row below limit.
func (m *model) mustFit(size, limit int) bool {
	if m.slots > 0 {
		return len(m.held) < m.slots
	}
	free := 0
	for page := range slices.Chunk(m.owned[:limit/slab.Align], slab.PageSize/slab.Align) {
		if slices.Contains(page, true) {
			free = 0
			continue
		}
		free += slab.PageSize
		if free >= size {
			return true
		}
	}
	return false
}

func (m *model) mark(offset, size int, owned bool) {
	for unit := offset / slab.Align; unit < (offset+size)/slab.Align; unit++ {
		if m.owned[unit] == owned {
			m.t.Fatalf("two buffers overlap at offset %d", unit*slab.Align)
		}
		m.owned[unit] = owned
	}
}

// advance takes a holding one step through its life.
func (m *model) advance(i int) {
	h := m.held[i]
	switch choice := m.random.IntN(5); {
	case !h.buffer.Valid() && choice == 0:
		h.size = m.random.IntN(h.size + 1)
		h.loan.Truncate(h.size)
		if from := m.random.IntN(2*h.size + 1); from < h.size {
			h.loan.Trim(from, h.size)
			h.lead, h.size = h.lead+from, h.size-from
		}
		return
	case !h.buffer.Valid() && choice <= 2:
		m.share(h)
		testkit.Equal(m.t, "offset", h.buffer.Offset(), h.offset+h.lead)
		return
	case !h.buffer.Valid():
		h.loan.Discard()
		m.ended = append(m.ended, h.loan)
	case choice == 0:
		h.buffer.Retain()
		h.references++
		return
	default:
		h.references--
		testkit.Equal(m.t, "freed", h.buffer.Release(), h.references == 0)
		if h.references > 0 {
			return
		}
		testkit.Equal(m.t, "a freed buffer", m.pool.References(h.buffer.ID()), 0)
	}
	m.mark(h.offset, h.footprint, false)
	m.held = slices.Delete(m.held, i, i+1)
}

func (m *model) share(h *holding) {
	h.buffer, h.references = h.loan.Share(), 1
	m.ended = append(m.ended, h.loan)
	if needed := wholePages(max(h.lead+h.size, 1)); m.slots == 0 && needed < h.footprint {
		m.mark(h.offset+needed, h.footprint-needed, false)
		h.footprint = needed
	}
	if unused := h.lead &^ (slab.PageSize - 1); m.slots == 0 && unused > 0 {
		m.mark(h.offset, unused, false)
		h.offset, h.lead, h.footprint = h.offset+unused, h.lead-unused, h.footprint-unused
	}
}

func (m *model) compare() {
	if len(m.ended) > 0 { // its buffer may well be on loan again
		stale := m.ended[m.random.IntN(len(m.ended))]
		stale.Discard()
		testkit.Equal(m.t, "a stale loan's buffer", stale.Share().Valid(), false)
	}
	inUse, loans, loaned := 0, 0, 0
	for _, h := range m.held {
		inUse += h.footprint
		b := h.buffer
		testkit.Equal(m.t, "stale", h.loan.Stale(), b.Valid())
		if !b.Valid() {
			loans++
			loaned += h.footprint
			continue
		}
		testkit.Equal(m.t, "length, footprint and references",
			[3]int{len(b.Bytes()), b.Footprint(), m.pool.References(b.ID())}, [3]int{h.size, h.footprint, h.references})
		testkit.Equal(m.t, "footprint by ID", m.pool.FootprintOf(b.ID().Set()), h.footprint)
		testkit.Equal(m.t, "block number near the peak", int(b.ID().Block()) <= max(m.peak+1, m.slots/slab.BlockUnits), true)
	}
	testkit.Equal(m.t, "in use", m.pool.InUse(), inUse)
	testkit.Equal(m.t, "loans and their bytes", [2]int{m.pool.Loans.Count(), m.pool.Loans.Bytes()}, [2]int{loans, loaned})
}
