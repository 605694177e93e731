package wake

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/ipc/internal/errs"
)

// Hub shares a session's bell among its waiting goroutines. One of them, the
// leader, sleeps in the kernel and wakes the others, which park in Go.
type Hub struct {
	board *board
	relays

	mu        sync.Mutex
	left      sync.Cond // the leader has left
	closed    bool
	leader    *sleeper
	sleepers  []*sleeper
	spare     []*sleeper
	usedSlots int
	freeSlots []uint16
}

type sleeper struct {
	point  *Point
	ticket Ticket
	index  int
	wake   chan struct{}
	timer  *time.Timer
	relay  func() bool
}

func (s *sleeper) due() bool {
	return s.point.flagged() || s.point.pulse.Load() != s.ticket.pulse
}

func (s *sleeper) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// NewHub returns the hub of a session's own board.
func NewHub(b *Board) *Hub {
	h := &Hub{board: b.shared}
	h.left.L = &h.mu
	h.boards.Store(new([]*board))
	h.ctx, h.cancel = context.WithCancel(context.Background())
	return h
}

// NewPoint takes a slot. A late flag for its last user does no harm.
func (h *Hub) NewPoint() (*Point, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var slot uint16
	switch last := len(h.freeSlots) - 1; {
	case last >= 0:
		slot, h.freeSlots = h.freeSlots[last], h.freeSlots[:last]
	case h.usedSlots < Slots:
		slot = uint16(h.usedSlots)
		h.usedSlots++
	default:
		return nil, fmt.Errorf("%w: a session has at most %d publishers and subscribers; close some, or open another session",
			errs.ErrLimit, Slots)
	}
	return &Point{news: &h.board.news, flags: h.board.flagsOf(slot), hub: h, slot: slot}, nil
}

// Close returns once nobody uses the boards. Every point must be detached.
func (h *Hub) Close() {
	h.stopRelays()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for h.leader != nil {
		h.board.bell.Ring()
		h.left.Wait()
	}
}

// Sleep blocks until a flag goes up, Notify is called, the context ends or the
// deadline, if not zero, passes. It may also return early.
func (p *Point) Sleep(ctx context.Context, ticket Ticket, deadline time.Time) {
	h := p.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.join(p, ticket)
	defer h.leave(s)
	for !s.due() {
		if h.leader == nil && !h.closed {
			h.lead(ctx, s, deadline)
			return
		}
		if !h.follow(ctx, s, deadline) {
			return
		}
	}
}

func (h *Hub) join(p *Point, ticket Ticket) *sleeper {
	if len(h.spare) == 0 {
		s := &sleeper{wake: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
		s.timer.Stop()
		s.relay = func() bool { return h.relay(s) }
		h.spare = append(h.spare, s)
	}
	s := h.spare[len(h.spare)-1]
	h.spare = h.spare[:len(h.spare)-1]
	s.point, s.ticket, s.index = p, ticket, len(h.sleepers)
	h.sleepers = append(h.sleepers, s)
	p.sleepers = append(p.sleepers, s)
	p.asleep.Add(1)
	return s
}

func (h *Hub) leave(s *sleeper) {
	s.point.asleep.Add(-1)
	s.point.sleepers = slices.DeleteFunc(s.point.sleepers, func(other *sleeper) bool { return other == s })
	s.point = nil
	last := h.sleepers[len(h.sleepers)-1]
	h.sleepers[s.index], last.index = last, s.index
	h.sleepers = h.sleepers[:len(h.sleepers)-1]
	h.spare = append(h.spare, s)
	if h.leader == nil && len(h.sleepers) > 0 {
		h.sleepers[0].signal() // it takes the lead, or leaves and passes it on
	}
}

func (h *Hub) lead(ctx context.Context, s *sleeper, deadline time.Time) {
	h.leader = s
	h.mu.Unlock()
	s.point.kernel.Sleep(ctx, &h.board.bell, deadline, s.relay)
	h.mu.Lock()
	h.leader = nil
	if s.point.detached {
		s.point.kernel.Forget()
	}
	h.left.Broadcast()
}

// relay runs after each ring. It wakes the followers that are due and reports
// whether the leader is. The leader alone gets up for news, on behalf of all.
func (h *Hub) relay(leader *sleeper) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.sleepers {
		if s != leader && s.due() {
			s.signal()
		}
	}
	return h.closed || leader.due() || leader.point.News() != leader.ticket.news
}

// follow reports whether it was signalled.
func (h *Hub) follow(ctx context.Context, s *sleeper, deadline time.Time) bool {
	h.mu.Unlock()
	defer h.mu.Lock()
	if !deadline.IsZero() {
		s.timer.Reset(time.Until(deadline))
		defer s.timer.Stop()
	}
	select {
	case <-s.wake:
		return true
	case <-s.timer.C:
	case <-ctx.Done():
	}
	return false
}

func (h *Hub) notify(p *Point) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range p.sleepers {
		if s == h.leader {
			h.board.bell.Ring()
		} else {
			s.signal()
		}
	}
}
