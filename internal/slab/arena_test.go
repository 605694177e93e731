package slab_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

// sparse is Memory that knows what its pages hold, and so which take memory.
type sparse struct {
	mu     sync.Mutex
	pages  map[int]bool // that have been written, and not freed since
	mem    []byte
	mapped int
	most   int // that Map allows
}

func newSparse(t *testing.T, budget int) (*sparse, *slab.Arena) {
	size := slab.ArenaSize(budget)
	s := &sparse{pages: map[int]bool{}, mem: make([]byte, size), most: size}
	a, err := slab.NewArena(s, size, budget)
	testkit.OK(t, err)
	return s, a
}

var errNoAddresses = errors.New("no addresses")

func (s *sparse) Map(n int, _ bool) ([]byte, error) {
	if n > s.most {
		return nil, errNoAddresses
	}
	s.mapped = max(s.mapped, n)
	return s.mem[:s.mapped:s.mapped], nil
}

func (*sparse) UnmapOld() {}

func (s *sparse) Free(offset, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.mem[offset:][:n])
	for page := offset / slab.PageSize; page < (offset+n)/slab.PageSize; page++ {
		delete(s.pages, page)
	}
}

func (s *sparse) resident() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.pages) * slab.PageSize
}

func pagesOf(b slab.Buffer) (first, end int) {
	return b.Offset() / slab.PageSize, (b.Offset()+b.Len()-1)/slab.PageSize + 1
}

// fill shares a loan, with a mark in each of its pages.
func (s *sparse) fill(l slab.Loan, mark byte) slab.Buffer {
	s.mu.Lock()
	defer s.mu.Unlock()
	for at, bytes := 0, l.Bytes(); at < len(bytes); at += slab.PageSize {
		bytes[at] = mark
	}
	b := l.Share()
	for page, end := pagesOf(b); page < end; page++ {
		s.pages[page] = true
	}
	return b
}

func marked(b slab.Buffer, mark byte) bool {
	for at := 0; at < b.Len(); at += slab.PageSize {
		if b.Bytes()[at] != mark {
			return false
		}
	}
	return true
}

func TestAnArenaServesWhateverFitsTheBudget(t *testing.T) {
	const budget = 2 << 20
	type held struct {
		slab.Buffer
		mark byte
	}
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 0))
		memory, arena := newSparse(t, budget)
		p, refusals, decays := arena.NewPool(budget), 0, seed%2 == 0
		var holds []held
		users := map[int]int{} // by page
		count := func(b slab.Buffer, n int) {
			for page, end := pagesOf(b); page < end; page++ {
				users[page] += n
				if users[page] == 0 {
					delete(users, page)
				}
			}
		}
		for step := range 6000 {
			// Sizes rise through each phase and some holds last, which is what scatters a pool most.
			size := 1 + random.IntN(64<<(step%1000*16/1000))
			if random.IntN(4) == 0 {
				size = 1 + random.IntN(1<<random.IntN(21))
			}
			l, err := p.Loan(size)
			if fits := len(users)*slab.PageSize+size <= budget; err != nil && fits {
				t.Fatalf("seed %d, step %d: %d bytes beside %d pages: %v", seed, step, size, len(users), err)
			}
			releases := random.IntN(2)
			if err == nil {
				mark := byte(1 + step%255)
				holds = append(holds, held{memory.fill(l, mark), mark})
				count(holds[len(holds)-1].Buffer, 1)
			} else {
				refusals, releases = refusals+1, 1+random.IntN(len(holds))/2
			}
			for ; releases > 0 && len(holds) > 0; releases-- {
				i := random.IntN(len(holds))
				testkit.Equal(t, "a held buffer is intact", marked(holds[i].Buffer, holds[i].mark), true)
				count(holds[i].Buffer, -1)
				holds[i].Release()
				holds = slices.Delete(holds, i, i+1)
			}
			if decays && random.IntN(50) == 0 {
				arena.Decay(0)
			}
			if len(users)*slab.PageSize > budget || !decays && memory.resident() > budget+budget/16 {
				t.Fatalf("seed %d, step %d: %d pages are in use and %d bytes resident", seed, step, len(users), memory.resident())
			}
		}
		testkit.Equal(t, "the budget was met", refusals > 0, true)
		p.CloseHole()
		arena.FreeUnused()
		testkit.Equal(t, "resident at the end", memory.resident(), len(users)*slab.PageSize)
	}
}

func TestDecayFreesWhatTwoPeriodsHaveNotUsed(t *testing.T) {
	const size = 1 << 20
	memory, arena := newSparse(t, 32*size)
	p := arena.NewPool(32 * size)
	cycle := func(n int) {
		var buffers []slab.Buffer
		for range n {
			buffers = append(buffers, memory.fill(testkit.Must(p.Loan(size)), 1))
		}
		for _, b := range buffers {
			b.Release()
		}
	}
	cycle(32)
	for range 2 {
		testkit.Equal(t, "more to do", arena.Decay(0), true)
		cycle(10)
	}
	testkit.Equal(t, "resident for the arena", arena.Resident(), 32*size)
	arena.Decay(0)
	testkit.Eventually(t, func() bool { return memory.resident() == 10*size })
	testkit.Eventually(t, func() bool { return !arena.Decay(0) })
	testkit.Eventually(t, func() bool { return memory.resident() == slab.DecayFloor(size) })
}

func TestAnArenaThatCannotBeMappedSaysSo(t *testing.T) {
	memory, arena := newSparse(t, 1<<20)
	memory.most = 8 * slab.PageSize
	p := arena.NewPool(1 << 20)
	_, err := p.Loan(memory.most + 1)
	testkit.Is(t, err, errNoAddresses)
	testkit.Must(p.Loan(memory.most))
}
