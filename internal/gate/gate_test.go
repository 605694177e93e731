package gate

import (
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/barrier"
	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

// biasedGate returns a gate that the calling goroutine owns.
func biasedGate(t *testing.T, exclusive bool) *Gate {
	t.Helper()
	if race.Enabled || !exclusive && goroutine() == 0 {
		t.Skip("gates are not biased here")
	}
	testkit.Eventually(t, barrier.Available)
	g := new(Gate)
	if exclusive {
		g.MakeExclusive()
	}
	pass(g, biasAfter-1)
	testkit.Equal(t, "biased before its streak", isBiased(g), false)
	pass(g, 1)
	testkit.Equal(t, "biased after it", isBiased(g), true)
	return g
}

func isBiased(g *Gate) bool { return g.owner.Load() != 0 }

func pass(g *Gate, times int) {
	for range times {
		g.Enter()
		g.Leave()
	}
}

func elsewhere(f func()) {
	var done sync.WaitGroup
	done.Go(f)
	done.Wait()
}

func TestASecondUserEndsTheBiasForGood(t *testing.T) {
	g := biasedGate(t, false)
	elsewhere(func() { pass(g, 1) })
	pass(g, 2*biasAfter)
	testkit.Equal(t, "biased", isBiased(g), false)
}

func TestLockKeepsTheBiasUnlessItShares(t *testing.T) {
	g := biasedGate(t, true)
	elsewhere(func() {
		pass(g, 1) // an exclusive gate may change hands
		g.Lock()
		defer g.Unlock()
	})
	testkit.Equal(t, "biased", isBiased(g), true)
	g.Lock()
	g.Share()
	g.Unlock()
	pass(g, 2*biasAfter)
	testkit.Equal(t, "biased after Share", isBiased(g), false)
}

func TestNoIncrementIsLostAsTheGateChangesMode(t *testing.T) {
	const rounds, passes, visits = 40, 20 * biasAfter, 20
	barrier.Available()
	for round := range rounds {
		var (
			g     Gate
			count int
			all   sync.WaitGroup
		)
		add := func(lock sync.Locker, times int) {
			for range times {
				lock.Lock()
				count++
				lock.Unlock()
			}
		}
		second := g.AsUser()
		if round%2 == 0 {
			g.MakeExclusive()
			second = &g
		}
		add(g.AsUser(), biasAfter)
		all.Go(func() { add(&g, visits) })
		all.Go(func() { add(second, visits) })
		add(g.AsUser(), passes)
		all.Wait()
		testkit.Equal(t, "count", count, biasAfter+passes+2*visits)
	}
}
