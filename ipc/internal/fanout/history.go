package fanout

import (
	"cmp"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

// history holds a reference to the last few samples of each key.
type history struct {
	byKey map[string]*kept
	bytes int
}

// kept is a circular buffer.
type kept struct {
	buffers []pool.Buffers
	oldest  int
}

// keyOf reads a wildcard publisher's key back from the envelope, which
// subscribers cannot write.
func (f *Fanout) keyOf(b pool.Buffers) []byte {
	if !f.config.Wildcard {
		return nil
	}
	return link.EnvelopeKey(f.envelopeOf(b))
}

func (f *Fanout) remember(b pool.Buffers, about facts) {
	for i := 0; i < b.Count() && f.config.History > 0; i++ {
		f.note(b.At(i).ID()).facts = about
		about.sequence++
		f.keep(b.At(i))
	}
}

func (f *Fanout) keep(b pool.Buffers) {
	h := &f.history
	k := h.byKey[string(f.keyOf(b))]
	if k == nil {
		if h.byKey == nil {
			h.byKey = map[string]*kept{}
		}
		k = new(kept)
		h.byKey[string(f.keyOf(b))] = k
	}
	b.Retain()
	h.bytes += b.Footprint()
	if len(k.buffers) < f.config.History {
		k.buffers = append(k.buffers, b)
	} else {
		old := b
		if f.earlier(k.buffers[k.oldest], b) {
			old = k.buffers[k.oldest]
			k.buffers[k.oldest], k.oldest = b, (k.oldest+1)%len(k.buffers)
		}
		h.bytes -= old.Footprint()
		f.Release(old)
	}
	// A publish that had to wait may have been overtaken.
	for i := len(k.buffers) - 1; i > 0 && f.earlier(*k.at(i), *k.at(i - 1)); i-- {
		*k.at(i), *k.at(i - 1) = *k.at(i - 1), *k.at(i)
	}
}

func (k *kept) at(i int) *pool.Buffers { return &k.buffers[(k.oldest+i)%len(k.buffers)] }

func (f *Fanout) earlier(a, b pool.Buffers) bool {
	return f.note(a.ID()).sequence < f.note(b.ID()).sequence
}

func (f *Fanout) forgetHistory() {
	for _, k := range f.history.byKey {
		for _, b := range k.buffers {
			f.Release(b)
		}
	}
	f.history = history{}
}

// historyFor returns the kept samples of the wanted keys, oldest first.
func (f *Fanout) historyFor(wanted func(key string) bool) (buffers []pool.Buffers) {
	for key, k := range f.history.byKey {
		if wanted(cmp.Or(key, f.config.Key)) {
			buffers = append(buffers, k.buffers...)
		}
	}
	slices.SortFunc(buffers, func(a, b pool.Buffers) int {
		return cmp.Compare(f.note(a.ID()).sequence, f.note(b.ID()).sequence)
	})
	return buffers
}

// replay gives a link history. A new link's lanes are made to fit it; on an old
// one, what does not fit is missed, oldest first, or else waits for its group.
func (f *Fanout) replay(l *Link, buffers []pool.Buffers, wanted func(key string) bool) {
	f.harvestLink(l)
	left := map[int]int{}
	for _, b := range buffers {
		left[f.note(b.ID()).Priority]++
	}
	for _, b := range buffers {
		priority := f.note(b.ID()).Priority
		ln := f.laneOf(l, priority)
		switch {
		case ln == nil:
			return
		case f.has(l, b):
		case l.kind == link.Ring || ln.waiting == 0 && left[priority] <= l.laneCapacity-ln.out.Len() && len(ln.queue().orphans) == 0:
			if f.sendTo(ln, b, new(f.note(b.ID()).facts)).Reached > 0 && l.group != nil {
				f.markGiven(l.group, b)
			}
		case l.group != nil:
			f.adopt(l.group, b, 0)
		default:
			l.skip()
		}
		left[priority]--
	}
	// A sample on its way would otherwise reach this subscriber neither as
	// history nor live, and leave it with a stale last value.
	for _, d := range f.pending {
		if f.config.History > 0 && wanted(cmp.Or(string(f.keyOf(d.buffer)), f.config.Key)) && !f.has(l, d.buffer) {
			ln := f.laneOf(l, d.about.Priority)
			if ln != nil && !slices.ContainsFunc(d.stops, func(s stop) bool { return s.queue == ln.queue() }) {
				d.waitFor(ln.queue())
			}
		}
	}
}
