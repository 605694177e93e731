package fanin

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestALevelKeepsTheEarliestTicketFirst(t *testing.T) {
	var (
		random = rand.New(rand.NewPCG(1, 2))
		v      level
		lanes  []*Lane
	)
	for range 5000 {
		switch step := random.IntN(3); {
		case len(lanes) == 0 || step == 0 && len(lanes) < 20:
			ln := new(Lane)
			ln.front.Run.Ticket = random.Uint64N(50)
			v.push(ln)
			lanes = append(lanes, ln)
		case step == 1:
			ln := lanes[random.IntN(len(lanes))]
			ln.front.Run.Ticket = random.Uint64N(50)
			v.fix(ln)
		default:
			i := random.IntN(len(lanes))
			v.remove(lanes[i])
			testkit.Equal(t, "a removed lane's index", lanes[i].heapIndex, noFront)
			lanes = slices.Delete(lanes, i, i+1)
		}
		testkit.Equal(t, "lanes", len(v.heap), len(lanes))
		for _, ln := range lanes {
			testkit.Equal(t, "the lane at its index", v.heap[ln.heapIndex], ln)
		}
		if len(lanes) > 0 {
			earliest := slices.MinFunc(lanes, func(a, b *Lane) int { return cmp.Compare(a.front.Run.Ticket, b.front.Run.Ticket) })
			testkit.Equal(t, "first ticket", v.heap[0].front.Run.Ticket, earliest.front.Run.Ticket)
		}
	}
}
