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

// A link that has been sent may hold samples, so a subscriber always accepts it. Instead, a process
// that is short of mappings or descriptors says so in its control blocks, and publishers check
// both processes before they connect.

// localControls is the control blocks of this process's sessions.
var localControls = controlRegistry{controls: map[*wake.Control]struct{}{}}

// controlRegistry keeps control blocks told whether the process is out of mappings.
type controlRegistry struct {
	mu            sync.Mutex
	outOfMappings bool
	controls      map[*wake.Control]struct{}
}

// RegisterControl has a session's control block show, from now on, whether the process is out of mappings.
func RegisterControl(own *wake.Control) {
	localControls.mu.Lock()
	defer localControls.mu.Unlock()
	localControls.controls[own] = struct{}{}
	own.SetOutOfMappings(localControls.outOfMappings)
}

// UnregisterControl undoes [RegisterControl]. Call it before unmapping the control block.
func UnregisterControl(own *wake.Control) {
	localControls.mu.Lock()
	defer localControls.mu.Unlock()
	delete(localControls.controls, own)
}

// updateOutOfMappings brings the control blocks up to date after a link has been mapped or unmapped.
func (r *controlRegistry) updateOutOfMappings() {
	r.mu.Lock()
	defer r.mu.Unlock()
	out := mapping.Spare() <= 0
	if out == r.outOfMappings {
		return
	}
	r.outOfMappings = out
	for control := range r.controls {
		control.SetOutOfMappings(out)
	}
}

// A Ring can do without a link, and counts what it misses. So links for Rings leave a sixteenth of
// a process's descriptors and mappings to everything else, and are given up when half of that is gone.
const (
	reserveDivisor  = 16
	mappingsPerLink = 3
)

// spareLinks returns how many more links the process has descriptors for, and mappings for, if it
// keeps 1/divisor of each in reserve.
func spareLinks(divisor int) (byDescriptors, byMappings int) {
	limit, used := descriptors.Usage()
	byDescriptors = limit - limit/divisor - used
	byMappings = (mapping.Spare() - mapping.MaxForLinks()/divisor) / mappingsPerLink
	return byDescriptors, byMappings
}

// SpareRingLinks returns how many more links for Rings the process has room for.
func SpareRingLinks() int { return min(spareLinks(reserveDivisor)) }

// ExcessRingLinks returns how many links for Rings the process should give up.
func ExcessRingLinks() int {
	if min(spareLinks(2*reserveDivisor)) > 0 {
		return 0
	}
	return -SpareRingLinks()
}

// AdvertiseRingLinks tells publishers how many more links a session's Rings can take.
func AdvertiseRingLinks(own *wake.Control) {
	localControls.updateOutOfMappings()
	own.AllowRingLinks(max(min(SpareRingLinks(), socket.Backlog), 0))
}

// MaxPendingLinks returns how many links may wait to be accepted by each of so many sessions with
// Rings. Together they take at most half of the descriptors that this user may have in flight.
func MaxPendingLinks(sessions int) int {
	const least = 4
	links := descriptors.InFlight() / 2 / linkFiles
	return max(min(links/max(sessions, 1), socket.Backlog), least)
}

// The reasons for which a Ring's session gets no new link.
var (
	errTooManyPending    = errors.New("it is stopped, and as many links wait for it as may")
	errTooMuchQueued     = fmt.Errorf("it is stopped, and %d MiB wait for it", MaxQueuedBytes>>20)
	errPeerOutOfMappings = errors.New("its process is near its limit on mappings")
	errPeerHasNoRoom     = errors.New("its process is near its RLIMIT_NOFILE (ulimit -n), or its limit on mappings")
)

// CheckResources returns an error if either process has no mappings left for a link. Call it before connecting.
func (to *Address) CheckResources() error {
	switch {
	case mapping.Spare() <= 0:
		return fmt.Errorf("%w: this process has the %d mappings that its links may take", errs.ErrShortage, mapping.MaxForLinks())
	case to.Control.OutOfMappings():
		return fmt.Errorf("%w: its process has the %d mappings that its links may take", errs.ErrShortage, mapping.MaxForLinks())
	}
	return nil
}

// CheckRingResources is [Address.CheckResources] with the stricter limits that apply to a Ring.
func (to *Address) CheckRingResources(maxPending int) error {
	if err := to.CheckRingAdmission(maxPending); err != nil {
		return err
	}
	byDescriptors, byMappings := spareLinks(reserveDivisor)
	switch {
	case byDescriptors <= 0:
		limit, _ := descriptors.Usage()
		return fmt.Errorf("the publisher's process is near its RLIMIT_NOFILE (ulimit -n) of %d", limit)
	case byMappings <= 0:
		return fmt.Errorf("the publisher's process is near the %d mappings that its links may take", mapping.MaxForLinks())
	}
	return nil
}

// CheckRingAdmission returns an error if a Ring's session cannot take another link. It reads only
// that session's control block, and makes no system call.
func (to *Address) CheckRingAdmission(maxPending int) error {
	pending, allowed := to.Control.RingLinks()
	stalled := to.Control.Stalled()
	switch {
	case to.Control.OutOfMappings():
		return errPeerOutOfMappings
	case pending >= maxPending, allowed <= 0 && pending > 0 && stalled:
		return errTooManyPending
	case allowed <= 0:
		return errPeerHasNoRoom
	case stalled && to.Misses.QueuedBytes(to.Control.Heartbeats()) >= MaxQueuedBytes:
		return errTooMuchQueued
	}
	return nil
}

// AwaitAccepts waits until a Ring's session has fewer than maxPending links to accept, or is found
// to be stopped. It keeps a burst of new links from being refused by a session that runs.
func (to *Address) AwaitAccepts(maxPending int) {
	to.Control.AwaitOwner(func() bool {
		pending, _ := to.Control.RingLinks()
		return pending < maxPending
	})
}
