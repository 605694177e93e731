package link

import (
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// endpoint is what a [Sender] and a [Receiver] both have.
type endpoint struct {
	header     *header
	answered   uint64 // the peer's last request for a flag that this end has answered
	laneConfig LaneConfig
	view       *mapping.View // of the link
	conn       *socket.Conn
	peer       *wake.Control // the control block of the peer's session
	peerWaiter uint16        // the peer's index there
}

// FlagBucket returns which of a subscriber's flags a publisher raises. Several publishers may share one.
func FlagBucket(source uint64) uint8 { return uint8(source % wake.Buckets) }

// HangUp closes the connection and keeps the memory mapped.
func (e *endpoint) HangUp() { e.conn.Close() }

// HungUp reports whether either end has closed the connection. It makes a system call.
func (e *endpoint) HungUp() bool { return e.conn.HungUp() }

// close unmaps the link and hangs up, in that order, since the publisher reuses the buffers at the hang-up.
func (e *endpoint) close() {
	e.view.Close()
	_ = e.peer.Close()
	fault.At("close/unmapped")
	e.conn.Close()
	localControls.updateOutOfMappings()
}
