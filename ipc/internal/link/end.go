package link

import (
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// Hello is the one message on a link's connection, from publisher to
// subscriber, as JSON. With it go the link, the pool, the publisher's board and
// then any Files.
type Hello struct {
	Subscriber  uint64     `json:"subscriber"`
	Source      uint64     `json:"source"`
	Waiter      uint16     `json:"slot"` // on the publisher's board
	Who         string     `json:"who"`
	Key         string     `json:"key"`
	AnyKey      bool       `json:"everything,omitempty"`
	Encoding    []byte     `json:"encoding,omitempty"`
	Lanes       LaneConfig `json:"geometry"`
	DeviceFiles int        `json:"files,omitempty"` // for the annex
	// Ticket is the subscriber's last as the link was made. Its samples have later ones.
	Ticket uint64 `json:"turn"`

	FixedBytes int `json:"fixedBytes,omitempty"` // at the pool's start, before the arena
	// The budgets.
	PayloadBytes  int `json:"payloadBytes"`
	EnvelopeBytes int `json:"envelopeBytes"`
}

func (h *Hello) fits(poolBytes int) bool {
	return uint(h.FixedBytes) <= uint(poolBytes) && ChunkBytes <= poolBytes-h.FixedBytes &&
		uint(h.PayloadBytes) <= uint(poolBytes) && uint(h.EnvelopeBytes) <= uint(poolBytes)
}

// ArenaOffset returns where the pool's arena starts.
func (h *Hello) ArenaOffset() int { return roundUp(h.FixedBytes, slab.PageSize) }

// FlagBucket returns the flag by which a publisher gets its subscribers' attention.
func FlagBucket(source uint64) uint8 { return uint8(source % wake.Buckets) }

// end is what both ends of a link hold.
type end struct {
	header   *header
	answered uint64 // the peer's last request for a signal
	geometry LaneConfig
	view     *mapping.View
	conn     *socket.Conn
	board    *wake.Control // the peer's
	slot     uint16
}

// HangUp closes the connection and keeps the memory.
func (e *end) HangUp() { e.conn.Close() }

// HungUp reports whether either end has closed the connection. It asks the kernel.
func (e *end) HungUp() bool { return e.conn.HungUp() }

// close unmaps before it hangs up, since the peer then reuses the buffers.
func (e *end) close() {
	e.view.Close()
	_ = e.board.Close()
	fault.At("close/unmapped")
	e.conn.Close()
	census.update()
}
