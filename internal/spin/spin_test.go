package spin

import (
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// skips counts the waits that p sits out, and then lets it spin once.
func skips(p *Policy, win bool) int {
	for skipped := 0; ; skipped++ {
		polled := false
		p.Until(func() bool {
			polled = true
			return win
		})
		if polled {
			return skipped
		}
	}
}

func TestUntilStopsAtTheFirstSuccess(t *testing.T) {
	polls := 0
	testkit.Equal(t, "done", new(Policy).Until(func() bool {
		polls++
		return polls == pollsPerClock+1
	}), true)
	testkit.Equal(t, "polls", polls, pollsPerClock+1)
}

func TestLossesBackOffUntilAWin(t *testing.T) {
	var p Policy
	for _, want := range []int{0, 0, 1, 3, 7, 15, 31, 63, 127, maxSkips, maxSkips} {
		testkit.Equal(t, "skipped waits", skips(&p, false), want)
	}
	skips(&p, true)
	for _, want := range []int{0, 0, 1} {
		testkit.Equal(t, "skipped waits after a win", skips(&p, false), want)
	}
}

func TestWinsThatKeepComingLateAreLosses(t *testing.T) {
	var p Policy
	for range 2 {
		p.recordWin(true)
		p.recordWin(false)
	}
	testkit.Equal(t, "penalty after late wins among early ones", p.penalty.Load(), 0)
	for range 2 * maxSlowWins {
		p.recordWin(true)
	}
	testkit.Equal(t, "skipped waits", skips(&p, true), 1)
}

func TestSpinsLastTheirTime(t *testing.T) {
	start := time.Now()
	testkit.Equal(t, "done", new(Policy).Until(func() bool { return false }), false)
	testkit.Equal(t, "Until gave up early", time.Since(start) < budget, false)
	start = time.Now()
	For(time.Millisecond)
	testkit.Equal(t, "For returned early", time.Since(start) < time.Millisecond, false)
}
