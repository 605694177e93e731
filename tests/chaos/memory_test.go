package chaos

import (
	"context"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// memoryStats compares the memory that a pool takes with the bytes that are in use.
type memoryStats struct {
	readings                int
	resident, inUse         int // summed over the readings
	mostResident, mostInUse int
}

// inspectPool describes a publisher's pool, unless its session does not answer in time.
func inspectPool(dir string, publisher ipc.Source) (pool inspect.Pool, answered bool) {
	snapshot := testkit.Must(ipc.Inspect(context.Background(), ipc.InspectConfig{Dir: dir, Timeout: 50 * time.Millisecond}))
	for _, p := range snapshot.Publishers {
		if ipc.Source(p.ID) == publisher && p.Responding() {
			return p.Pool, true
		}
	}
	return pool, false
}

// watch takes readings until the context ends.
func (r *memoryStats) watch(ctx context.Context, dir string, publisher ipc.Source) error {
	for ctx.Err() == nil {
		if pool, answered := inspectPool(dir, publisher); answered {
			r.readings++
			r.resident += pool.Resident
			r.inUse += pool.InUse
			r.mostResident = max(r.mostResident, pool.Resident)
			r.mostInUse = max(r.mostInUse, pool.InUse)
		}
		time.Sleep(20 * time.Millisecond)
	}
	return nil
}

// report waits for the pages to go back, and logs the readings. Call it when nothing is in use.
func (r *memoryStats) report(t *testing.T, dir string, publisher ipc.Source) {
	var last inspect.Pool
	testkit.Eventually(t, func() (answered bool) {
		last, answered = inspectPool(dir, publisher)
		return answered && last.Resident <= 6*largest
	})
	readings := max(r.readings, 1)
	t.Logf("the survivor's pool, over %d readings: on average %d KiB resident for %d KiB in use, "+
		"at most %d for %d, and at the end %d for %d",
		r.readings, r.resident/readings>>10, r.inUse/readings>>10, r.mostResident>>10, r.mostInUse>>10, last.Resident>>10, last.InUse>>10)
}
