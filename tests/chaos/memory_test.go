package chaos

import (
	"context"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// residency compares the memory that a pool takes with the bytes that are in use.
type residency struct {
	looks                   int
	resident, inUse         int // summed over the looks
	mostResident, mostInUse int
}

// lookAtPool is false if the publisher's session has not answered in time.
func lookAtPool(dir string, publisher ipc.Source) (pool inspect.Pool, answered bool) {
	snapshot := testkit.Must(ipc.Inspect(context.Background(), ipc.InspectConfig{Dir: dir, Timeout: 50 * time.Millisecond}))
	for _, p := range snapshot.Publishers {
		if ipc.Source(p.ID) == publisher && p.Responding() {
			return p.Pool, true
		}
	}
	return pool, false
}

func (r *residency) watch(ctx context.Context, dir string, publisher ipc.Source) error {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if pool, answered := lookAtPool(dir, publisher); answered {
			r.looks, r.resident, r.inUse = r.looks+1, r.resident+pool.Resident, r.inUse+pool.InUse
			r.mostResident, r.mostInUse = max(r.mostResident, pool.Resident), max(r.mostInUse, pool.InUse)
		}
	}
	return nil
}

// report follows the last round, when nothing is in use, and waits for the pages to go back.
func (r *residency) report(t *testing.T, dir string, publisher ipc.Source) {
	var last inspect.Pool
	testkit.Eventually(t, func() (answered bool) {
		last, answered = lookAtPool(dir, publisher)
		return answered && last.Resident <= 6*largest
	})
	looks := max(r.looks, 1)
	t.Logf("the elder's pool, over %d looks: on average %d KiB resident for %d KiB in use, at most %d for %d, and at the end %d for %d",
		r.looks, r.resident/looks>>10, r.inUse/looks>>10, r.mostResident>>10, r.mostInUse>>10, last.Resident>>10, last.InUse>>10)
}
