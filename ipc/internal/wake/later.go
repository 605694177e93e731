package wake

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/shm"
)

// relays is the boards that a session has made after its first was deleted. Old
// peers go on using the old ones, so all of them count. Counters and flags are
// read where peers write them; only the ringing is passed on.
type relays struct {
	boards  atomic.Pointer[[]*board]
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (r *relays) later() []*board { return *r.boards.Load() }

func (r *relays) stopRelays() {
	r.cancel()
	r.running.Wait()
}

// laterNews is either zero or so large that a total never equals the first
// board's counter, which is all that [Point.Quiet] looks at.
func laterNews(boards []*board) (news uint64) {
	for _, b := range boards {
		news += 1<<48 + b.news.Load()
	}
	return news
}

// Add makes the hub heed another board too. Calls must not overlap.
func (h *Hub) Add(b *Board) {
	boards := append(h.later()[:len(h.later()):len(h.later())], b.shared)
	h.boards.Store(&boards)
	// Before any claim leads a publisher to the new board.
	h.board.orderByClock()
	b.shared.orderByClock()
	h.board.news.Add(1) // sends everyone off the quick path
	h.running.Go(func() {
		var sleeper shm.Sleeper
		sleeper.Sleep(h.ctx, &b.shared.bell, time.Time{}, func() bool {
			h.board.bell.Ring()
			return false
		})
	})
}

// News returns what [Point.News] does.
func (h *Hub) News() uint64 { return h.board.news.Load() + laterNews(h.later()) }

// Declarations returns a number that changes when the news includes declarations.
func (h *Hub) Declarations() uint64 {
	count := h.board.declarations.Load()
	for _, b := range h.later() {
		count += b.declarations.Load()
	}
	return count
}
