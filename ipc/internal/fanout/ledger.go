package fanout

import (
	"math/bits"

	"github.com/samepage-ipc/samepage/ipc/internal/lane"
	"github.com/samepage-ipc/samepage/pool"
)

// Returned buffers are harvested once the samples sent weigh this much, each
// counting as at least minWeight. Small samples thus share the cache misses of a
// harvest, and large ones cycle through a few buffers.
const (
	harvestWeight = 32 << 10
	minWeight     = 128
	// maxUnharvested bounds the samples sent between harvests.
	maxUnharvested = harvestWeight/minWeight + lane.MaxBatch
)

// ledger is the set of buffers that a link has been given and not given back.
type ledger struct {
	payloads *pool.Pool
	owes     []uint64 // a bit for each ID
	bytes    int
	// envelopeBytes counts a batch's envelope once for each of its samples.
	envelopeBytes int
}

func (l *ledger) charge(b *pool.Buffer) {
	id := b.ID()
	for int(id/64) >= len(l.owes) {
		l.owes = append(l.owes, 0)
	}
	l.owes[id/64] |= 1 << (id % 64)
	l.bytes += b.Footprint()
	b.Retain()
}

// buffer returns the buffer for a token, or nil if the link does not owe it.
func (l *ledger) buffer(token lane.Token) *pool.Buffer {
	if int(token/64) >= len(l.owes) || l.owes[token/64]&(1<<(token%64)) == 0 {
		return nil
	}
	return l.payloads.Buffer(token)
}

// settle takes a buffer back from a link.
func (f *Fanout) settle(l *Link, token lane.Token) {
	b := l.buffer(token)
	if b == nil {
		f.cutOff(l)
		return
	}
	l.owes[token/64] &^= 1 << (token % 64)
	l.bytes -= b.Footprint()
	if l.envelopeBytes != 0 && f.samples[token].envelope != nil {
		l.envelopeBytes -= f.samples[token].envelope.Footprint()
	}
	f.Release(b)
}

func (f *Fanout) settleAll(l *Link) {
	for i, word := range l.owes {
		for ; word != 0; word &= word - 1 {
			f.settle(l, lane.Token(i*64+bits.TrailingZeros64(word)))
		}
	}
}

// sent follows every commit, when the subscriber is busy and the cache misses
// of a harvest delay nobody.
func (f *Fanout) sent(b *pool.Buffer) {
	if f.unharvested += max(b.Footprint(), minWeight); f.unharvested >= harvestWeight {
		f.harvest()
	}
}

func (f *Fanout) harvest() {
	f.unharvested = 0
	for _, l := range f.links {
		if l.bytes != 0 {
			f.harvestLink(l)
		}
	}
}

func (f *Fanout) harvestLink(l *Link) {
	for _, ln := range l.lanes {
		for n := len(f.tokens); n == len(f.tokens) && !l.cut; {
			if n = ln.out.Returns.Peek(f.tokens[:]); n == 0 {
				break
			}
			ln.out.Returns.Take(n)
			for _, token := range f.tokens[:n] {
				if !l.cut {
					f.settle(l, token)
				}
			}
		}
	}
}
