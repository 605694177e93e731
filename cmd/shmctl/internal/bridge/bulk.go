package bridge

import (
	"context"
	"math/bits"

	"github.com/nats-io/nats.go"
)

const (
	// minBulk is the fewest messages that are worth publishing together.
	minBulk = 8
	// maxBulkBytes lets subscribers release buffers while those are still in the cache.
	maxBulkBytes = 64 << 10
	// minLoanBytes is the size of a pool's smallest buffer.
	minLoanBytes = 64
)

// bulk is consecutive messages that can be published together, which saves most of the
// cost for both the proxy and its subscribers. They follow the first message of one
// burst, have no header, and are of like size.
type bulk struct {
	flow     *inFlow
	messages []*nats.Msg
	loanSize int // that of the largest payload
}

// handleAll imports at most maxDelivery messages, in order, and in bulk where it can.
func (im *importer) handleAll(ctx context.Context, messages []*nats.Msg) {
	for len(messages) > 0 {
		b := im.leadingBulk(messages)
		handled := max(len(b.messages), 1)
		if len(b.messages) >= minBulk {
			handled = im.republisher.publishBulk(ctx, b)
			b.flow.next += uint64(handled)
			b.flow.missedHeartbeats = 0
		} else {
			for _, m := range messages[:handled] {
				im.handle(ctx, m)
			}
		}
		messages = messages[handled:]
	}
}

// leadingBulk returns the longest bulk that starts the messages, which may be empty.
func (im *importer) leadingBulk(messages []*nats.Msg) bulk {
	first := messages[0]
	if len(first.Reply) != burstNameLen {
		return bulk{}
	}
	f := im.flows.findByBurst(first.Reply, pathIn(first.Subject, im.config.Prefix))
	if f == nil || f.proxy == nil || f.proxyEncoding != "" || f.blocked {
		return bulk{}
	}
	class := sizeClass(first)
	loanSize := 0
	for i, m := range messages {
		alike := m.Reply == first.Reply && m.Subject == first.Subject && m.Header == nil && sizeClass(m) == class
		if !alike || i*loanSize >= maxBulkBytes {
			return bulk{f, messages[:i], loanSize}
		}
		loanSize = max(loanSize, len(m.Data))
	}
	return bulk{f, messages, loanSize}
}

// sizeClass returns the exponent of the least power of two that holds a message's data.
// A bulk has one class, so that no payload gets a loan of twice its size, beyond the
// pool's smallest.
func sizeClass(m *nats.Msg) int { return bits.Len(uint(max(len(m.Data), minLoanBytes) - 1)) }
