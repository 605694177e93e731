package ipc

import (
	"context"

	"github.com/samepage-ipc/samepage/internal/spin"
)

// letDrain pauses, outside the gate, after a publish has left a long FIFO nearly full. That delays no
// sample, and keeps the publisher off the cache lines that the subscriber is working in. A Try call never pauses.
func (p *Publisher) letDrain(ctx context.Context, capacity int) {
	if !isTry(ctx) {
		p.gate.Leave()
		spin.For(longestPause(capacity))
		p.gate.Enter()
	}
}
