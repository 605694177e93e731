package link

import (
	"errors"
	"fmt"
	"sync"

	"github.com/samepage-ipc/samepage/ipc/internal/descriptors"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// A link that has been sent holds samples, so it is always accepted. Instead a
// full process says so on its boards, and publishers refrain.
var census = registry{boards: map[*wake.Control]struct{}{}}

type registry struct {
	mu      sync.Mutex
	crowded bool
	boards  map[*wake.Control]struct{}
}

// RegisterControl keeps a session's board told whether the process is full.
func RegisterControl(own *wake.Control) {
	census.mu.Lock()
	defer census.mu.Unlock()
	census.boards[own] = struct{}{}
	own.SetOutOfMappings(census.crowded)
}

// UnregisterControl must precede the unmapping of a registered board.
func UnregisterControl(own *wake.Control) {
	census.mu.Lock()
	defer census.mu.Unlock()
	delete(census.boards, own)
}

// update follows a change in the process's mappings.
func (r *registry) update() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if crowded := mapping.Spare() <= 0; crowded != r.crowded {
		r.crowded = crowded
		for board := range r.boards {
			board.SetOutOfMappings(crowded)
		}
	}
}

// Links for Rings leave a sixteenth of a process's descriptors and mappings to everything else,
// and give way when half of that is gone. A Ring can do without, and counts what it misses.
const (
	reservedShare   = 16
	mappingsPerLink = 3
)

// ringRoom returns how many more links for Rings there is room for, if one part in so many is reserved.
func ringRoom(share int) (byDescriptors, byMappings int) {
	limit, used := descriptors.Usage()
	return limit - limit/share - used, (mapping.Spare() - mapping.MaxForLinks()/share) / mappingsPerLink
}

// SpareRingLinks returns how many more links for Rings the process has room for.
func SpareRingLinks() int { return min(ringRoom(reservedShare)) }

// ExcessRingLinks returns how many links for Rings the process should give up.
func ExcessRingLinks() int {
	if min(ringRoom(2*reservedShare)) > 0 {
		return 0
	}
	return -SpareRingLinks()
}

// AdvertiseRingLinks tells publishers how many more links a session's Rings can take.
func AdvertiseRingLinks(own *wake.Control) {
	census.update()
	own.AllowRingLinks(max(min(SpareRingLinks(), socket.Backlog), 0))
}

// MaxQueuedBytes bounds the bytes that gather for a Ring while its session does not run.
const MaxQueuedBytes = 256 << 20

var (
	errManyWaiting = errors.New("it is stopped, and as many links wait for it as may")
	errMuchWaiting = fmt.Errorf("it is stopped, and %d MiB wait for it", MaxQueuedBytes>>20)
	errCrowded     = errors.New("its process is near its limit on mappings")
	errNoRoom      = errors.New("its process is near its RLIMIT_NOFILE (ulimit -n), or its limit on mappings")
)

// CheckRingAdmission returns why a Ring's own session should get no new link, if it should not. It makes no system call.
func (to *Address) CheckRingAdmission(mayWait int) error {
	waiting, allowed := to.Control.RingLinks()
	switch stalled := to.Control.Stalled(); {
	case to.Control.OutOfMappings():
		return errCrowded
	case waiting >= mayWait || allowed <= 0 && waiting > 0 && stalled:
		return errManyWaiting
	case allowed <= 0:
		return errNoRoom
	case stalled && to.Misses.QueuedBytes(to.Control.Heartbeats()) >= MaxQueuedBytes:
		return errMuchWaiting
	}
	return nil
}

// AwaitAccepts holds up a burst of links until a session that runs has fewer waiting than may.
func (to *Address) AwaitAccepts(mayWait int) {
	to.Control.AwaitOwner(func() bool {
		waiting, _ := to.Control.RingLinks()
		return waiting < mayWait
	})
}

// MaxPendingLinks returns how many links may wait for each of so many Rings. Together they take at most half of the
// descriptors that this user may have in flight, at three to a link.
func MaxPendingLinks(rings int) int {
	const least = 4
	return max(min(descriptors.InFlight()/6/max(rings, 1), socket.Backlog), least)
}

// CheckResources returns why no link should be made now. It precedes connecting.
func (to *Address) CheckResources() error {
	switch {
	case mapping.Spare() <= 0:
		return fmt.Errorf("%w: this process has the %d mappings that its links may take", errs.ErrShortage, mapping.MaxForLinks())
	case to.Control.OutOfMappings():
		return fmt.Errorf("%w: its process has the %d mappings that its links may take", errs.ErrShortage, mapping.MaxForLinks())
	}
	return nil
}

// CheckRingResources is CheckRoom for a Ring, which does without sooner.
func (to *Address) CheckRingResources(mayWait int) error {
	if err := to.CheckRingAdmission(mayWait); err != nil {
		return err
	}
	switch byDescriptors, byMappings := ringRoom(reservedShare); {
	case byDescriptors <= 0:
		limit, _ := descriptors.Usage()
		return fmt.Errorf("the publisher's process is near its RLIMIT_NOFILE (ulimit -n) of %d", limit)
	case byMappings <= 0:
		return fmt.Errorf("the publisher's process is near the %d mappings that its links may take", mapping.MaxForLinks())
	}
	return nil
}
