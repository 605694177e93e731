package ipc

import (
	"context"

	"github.com/samepage-ipc/samepage/internal/spin"
)

// letDrain follows a publish that has left a long FIFO nearly full, where a pause delays no sample.
func (p *Publisher) letDrain(ctx context.Context, capacity int) {
	if !isTry(ctx) {
		p.gate.Leave()
		spin.For(longestPause(capacity))
		p.gate.Enter()
	}
}
