package link

import (
	"fmt"
	"sync"

	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/wait"
)

// MaxLinks bounds the link ends in a process. Each takes up to three mappings,
// and the Go runtime dies if they reach vm.max_map_count, 65,530 by default.
const MaxLinks = 10000

// A link that has been sent holds samples, so it is always accepted. Instead a
// full process says so on its boards, and publishers refrain.
var census = registry{boards: map[*wait.Board]struct{}{}}

type registry struct {
	mu     sync.Mutex
	links  int
	boards map[*wait.Board]struct{}
}

// Register keeps a session's board told whether the process is full.
func Register(own *wait.Board) {
	census.mu.Lock()
	defer census.mu.Unlock()
	census.boards[own] = struct{}{}
	own.SetCrowded(census.links >= MaxLinks)
}

// Unregister must precede the unmapping of a registered board.
func Unregister(own *wait.Board) {
	census.mu.Lock()
	defer census.mu.Unlock()
	delete(census.boards, own)
}

func (r *registry) join()  { r.add(1) }
func (r *registry) leave() { r.add(-1) }

func (r *registry) add(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	was := r.links >= MaxLinks
	if r.links += n; was != (r.links >= MaxLinks) {
		for board := range r.boards {
			board.SetCrowded(!was)
		}
	}
}

func checkRoom(own, peer *wait.Board) error {
	switch {
	case own.Crowded():
		return fmt.Errorf("%w: this process has its %d links", errs.ErrLimit, MaxLinks)
	case peer.Crowded():
		return fmt.Errorf("%w: its process has its %d links", errs.ErrLimit, MaxLinks)
	}
	return nil
}
