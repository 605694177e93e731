package fifo_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

// A repeated entry must behave as that many equal ones, whichever way it is read
// and whenever either end is replaced.
func TestRepeatAgainstModel(t *testing.T) {
	for _, capacity := range []int{1, 5, 8, 100} {
		random := rand.New(rand.NewPCG(uint64(capacity), 9))
		mem := make([]byte, fifo.Size[int](capacity))
		testkit.OK(t, fifo.Init[int](mem, capacity))
		p, c := testkit.Must(fifo.NewProducer[int](mem)), testkit.Must(fifo.NewConsumer[int](mem))
		var staged, unread []int
		for step := range 20000 {
			switch n := random.IntN(capacity + 1); random.IntN(12) {
			case 0, 1, 2:
				if entry := p.Stage(); entry != nil {
					*entry = step
					staged = append(staged, step)
					fits := len(unread)+len(staged)+n <= capacity
					testkit.Equal(t, "repeated", p.Repeat(n), fits)
					if fits {
						staged = append(staged, slices.Repeat([]int{step}, n)...)
					}
				}
			case 3, 4, 5:
				testkit.OK(t, p.Commit())
				unread, staged = append(unread, staged...), nil
			case 6, 7:
				into := make([]int, n)
				into = into[:c.Peek(into)]
				testkit.Equal(t, "peeked", slices.Equal(into, unread[:min(n, len(unread))]), true)
				c.Take(len(into))
				unread = unread[len(into):]
			case 8, 9:
				entry, left := c.Front()
				testkit.Equal(t, "has a front", left > 0, len(unread) > 0)
				if left > 0 {
					testkit.Equal(t, "front", *entry, unread[left-1])
					n = 1 + n%left
					c.TakeQuietly(n)
					unread = unread[n:]
				}
			case 10:
				c = testkit.Must(fifo.NewConsumer[int](mem))
			case 11:
				p, staged = testkit.Must(fifo.NewProducer[int](mem)), nil
			}
			testkit.Equal(t, "lengths", [2]int{p.Len(), c.Len()}, [2]int{len(unread), len(unread)})
		}
	}
}
