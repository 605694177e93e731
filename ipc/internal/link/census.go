package link

import (
	"errors"
	"fmt"
	"sync"

	"github.com/samepage-ipc/samepage/ipc/internal/descriptors"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wait"
)

// A link that has been sent holds samples, so it is always accepted. Instead a
// full process says so on its boards, and publishers refrain.
var census = registry{boards: map[*wait.Board]struct{}{}}

type registry struct {
	mu      sync.Mutex
	crowded bool
	boards  map[*wait.Board]struct{}
}

// Register keeps a session's board told whether the process is full.
func Register(own *wait.Board) {
	census.mu.Lock()
	defer census.mu.Unlock()
	census.boards[own] = struct{}{}
	own.SetCrowded(census.crowded)
}

// Unregister must precede the unmapping of a registered board.
func Unregister(own *wait.Board) {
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
			board.SetCrowded(crowded)
		}
	}
}

// Links for Rings leave a sixteenth of a process's descriptors and mappings to everything
// else. A Ring can do without, and counts what it misses.
const (
	reservedShare   = 16
	mappingsPerLink = 3
	// inFlightShare keeps what waits for one stopped session, three descriptors to a link, to a
	// third of those that a user may have in flight.
	inFlightShare = 9
)

func ringRoom() (byDescriptors, byMappings, nofile int) {
	limit, used := descriptors.Usage()
	return limit - limit/reservedShare - used, (mapping.Spare() - mapping.MaxForLinks()/reservedShare) / mappingsPerLink, limit
}

// OfferRoom tells publishers how many more links a session's Rings can take.
func OfferRoom(own *wait.Board) {
	census.update()
	byDescriptors, byMappings, _ := ringRoom()
	own.AllowRingLinks(max(min(byDescriptors, byMappings, socket.Backlog), 0))
}

// MaxWaiting bounds the bytes that gather for a Ring while its session does not run.
const MaxWaiting = 256 << 20

var (
	errNoRoom      = errors.New("it is stopped with thousands of links waiting, or its process is short of descriptors or mappings")
	errMuchWaiting = fmt.Errorf("it is stopped, and %d MiB wait for it", MaxWaiting>>20)
)

// RingRefusal returns why a Ring's own session wants no new link for it, if it does not. It makes no system call.
func (to *Address) RingRefusal() error {
	if _, allowed := to.Board.RingLinks(); allowed <= 0 || to.Board.Crowded() {
		return errNoRoom
	}
	if to.Tally.Waiting(to.Board.Pulse()) >= MaxWaiting {
		return errMuchWaiting
	}
	return nil
}

// CheckRoom returns why a link of some kind should not be made now. It precedes connecting.
func (to *Address) CheckRoom(kind Kind) error {
	switch {
	case mapping.Spare() <= 0:
		return fmt.Errorf("%w: this process has the %d mappings that its links may take", errs.ErrLimit, mapping.MaxForLinks())
	case to.Board.Crowded():
		return fmt.Errorf("%w: its process has the %d mappings that its links may take", errs.ErrLimit, mapping.MaxForLinks())
	case kind != Ring:
		return nil
	}
	if err := to.RingRefusal(); err != nil {
		return err
	}
	waiting, _ := to.Board.RingLinks()
	switch byDescriptors, byMappings, nofile := ringRoom(); {
	case byDescriptors <= 0:
		return fmt.Errorf("the publisher's process is near its RLIMIT_NOFILE of %d", nofile)
	case byMappings <= 0:
		return fmt.Errorf("the publisher's process is near the %d mappings that its links may take", mapping.MaxForLinks())
	case waiting > nofile/inFlightShare:
		return fmt.Errorf("it is probably stopped, and %d links wait for it, which is all that an RLIMIT_NOFILE of %d allows", waiting, nofile)
	}
	return nil
}
