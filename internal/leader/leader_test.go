package leader

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// lockedGroup is a group with its lock.
type lockedGroup struct {
	sync.Mutex
	Group
}

// follow starts a goroutine in Acquire, and returns once that is parked.
func (g *lockedGroup) follow(ctx context.Context, t *testing.T, f *Follower, deadline time.Time) <-chan bool {
	leads := make(chan bool, 1)
	go func() {
		g.Lock()
		defer g.Unlock()
		leads <- g.Acquire(ctx, g, f, deadline)
	}()
	testkit.Eventually(t, func() bool {
		g.Lock()
		defer g.Unlock()
		return f.parked != nil || len(leads) > 0
	})
	return leads
}

func (g *lockedGroup) locked(f func()) {
	g.Lock()
	defer g.Unlock()
	f()
}

func ledGroup(t *testing.T) *lockedGroup {
	g := new(lockedGroup)
	testkit.Equal(t, "the first leads", <-g.follow(t.Context(), t, new(Follower), time.Time{}), true)
	return g
}

func TestAFollowerLeavesWhenWokenCancelledOrLate(t *testing.T) {
	g := ledGroup(t)
	var woken Follower
	leads := g.follow(t.Context(), t, &woken, time.Time{})
	g.locked(woken.Wake)
	testkit.Equal(t, "woken", <-leads, false)

	ctx, cancel := context.WithCancel(t.Context())
	leads = g.follow(ctx, t, new(Follower), time.Time{})
	cancel()
	testkit.Equal(t, "cancelled", <-leads, false)

	testkit.Equal(t, "late", <-g.follow(t.Context(), t, new(Follower), time.Now()), false)
}

func TestASuccessorThatIsWokenPassesTheLeadOn(t *testing.T) {
	g := ledGroup(t)
	var first Follower
	firstLeads := g.follow(t.Context(), t, &first, time.Time{})
	secondLeads := g.follow(t.Context(), t, new(Follower), time.Time{})
	g.locked(func() {
		g.Release()
		first.Wake()
	})
	testkit.Equal(t, "the first", <-firstLeads, false)
	testkit.Equal(t, "the second", <-secondLeads, true)
}

func TestOnlyAnUnfairGroupLetsANewcomerPass(t *testing.T) {
	for _, fair := range []bool{false, true} {
		g := ledGroup(t)
		g.Fair = fair
		parked := g.follow(t.Context(), t, new(Follower), time.Time{})
		g.locked(func() {
			g.Release()
			passed := g.Acquire(t.Context(), g, nil, time.Now())
			testkit.Equal(t, "the newcomer leads", passed, !fair)
			if passed {
				g.Release()
			}
		})
		testkit.Equal(t, "the follower leads", <-parked, true)
	}
}

func TestNobodyLeadsADisabledGroup(t *testing.T) {
	g := new(lockedGroup)
	g.Disable()
	testkit.Equal(t, "leads", <-g.follow(t.Context(), t, new(Follower), time.Now()), false)
}

// A lost hand-over would leave the goroutines without deadlines parked for ever.
func TestThereIsOneLeaderAtATimeAndNoneIsStranded(t *testing.T) {
	for _, fair := range []bool{false, true} {
		g := &lockedGroup{Group: Group{Fair: fair}}
		ctx := testkit.Context(t)
		followers := make([]Follower, 8)
		leaders := 0
		var all sync.WaitGroup
		for i := range followers {
			all.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(i)))
				g.Lock()
				defer g.Unlock()
				for range 2000 {
					var deadline time.Time
					if random.IntN(4) == 0 {
						deadline = time.Now().Add(time.Microsecond)
					}
					if !g.Acquire(ctx, g, &followers[i], deadline) {
						continue
					}
					leaders++
					g.Unlock()
					runtime.Gosched()
					g.Lock()
					if leaders != 1 {
						t.Errorf("%d leaders", leaders)
					}
					leaders--
					followers[random.IntN(len(followers))].Wake()
					g.Release()
				}
			})
		}
		all.Wait()
		testkit.OK(t, ctx.Err())
		testkit.Equal(t, "busy", g.Busy(), false)
	}
}

func TestAWokenFollowerHoldsUpNoNewcomer(t *testing.T) {
	g := ledGroup(t)
	g.Fair = true
	var woken Follower
	leads := g.follow(t.Context(), t, &woken, time.Time{})
	g.locked(func() {
		woken.Wake()
		g.Release()
		testkit.Equal(t, "busy before it has run", g.Busy(), false)
	})
	testkit.Equal(t, "it leads", <-leads, false)
}
