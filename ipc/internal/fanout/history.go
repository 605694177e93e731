package fanout

import (
	"cmp"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// history holds a reference to the last few samples of each key.
type history struct {
	store *store
	depth int
	byKey map[string]*recent
	bytes int
}

// recent is a circular buffer.
type recent struct {
	samples []*sample
	oldest  int
}

func (r *recent) at(i int) **sample { return &r.samples[(r.oldest+i)%len(r.samples)] }

func (h *history) add(s *sample) {
	if h.depth == 0 {
		return
	}
	r := h.byKey[s.topic.key]
	if r == nil {
		if h.byKey == nil {
			h.byKey = map[string]*recent{}
		}
		r = new(recent)
		h.byKey[s.topic.key] = r
	}
	if len(r.samples) < h.depth {
		r.samples = append(r.samples, s)
	} else if oldest := r.at(0); (*oldest).sequence < s.sequence {
		h.drop(*oldest)
		*oldest, r.oldest = s, (r.oldest+1)%len(r.samples)
	} else {
		return
	}
	s.buffer.Retain()
	h.bytes += s.buffer.Footprint()
	// A publish that had to wait may have been overtaken.
	for i := len(r.samples) - 1; i > 0 && (*r.at(i)).sequence < (*r.at(i - 1)).sequence; i-- {
		*r.at(i), *r.at(i - 1) = *r.at(i - 1), *r.at(i)
	}
}

func (h *history) drop(s *sample) {
	h.bytes -= s.buffer.Footprint()
	h.store.release(s.set())
}

func (h *history) clear() {
	for _, r := range h.byKey {
		for _, s := range r.samples {
			h.drop(s)
		}
	}
	h.byKey = nil
}

// matching returns the kept samples of the wanted keys, oldest first.
func (h *history) matching(wanted func(key string) bool) (samples []*sample) {
	for key, r := range h.byKey {
		if wanted(key) {
			samples = append(samples, r.samples...)
		}
	}
	slices.SortFunc(samples, func(a, b *sample) int { return cmp.Compare(a.sequence, b.sequence) })
	return samples
}

// has reports whether a link owes a sample, or its group has ever had it.
func (l *Link) has(s *sample) bool {
	return l.owes.hasAll(s.set()) || l.group != nil && s.jobOf(l.group.name) != nil
}

// replay gives a link history. A new link's lanes are made to fit it; on an old
// one, what does not fit is missed, oldest first, or else waits for its group.
func (f *Fanout) replay(l *Link, samples []*sample, wanted func(key string) bool) {
	if f.config.History == 0 {
		return
	}
	f.Links.harvestLink(l)
	left := map[int]int{}
	for _, s := range samples {
		left[s.priority]++
	}
	fits := func(ln *Lane) bool {
		return l.kind == link.Ring || ln.waiting == 0 && left[ln.priority] <= l.laneCapacity-ln.out.Len() && len(f.Groups.queue(ln).orphans) == 0
	}
	for _, s := range samples {
		switch ln := f.Links.laneOf(l, s.priority); {
		case l.target == nil:
			return
		case l.has(s):
		case ln != nil && fits(ln):
			if f.Writer.resend(ln, s, false).Reached > 0 && l.group != nil {
				s.give(l.group.name)
			}
		case l.group != nil:
			f.Groups.adopt(l.group, s, false)
		default:
			f.Links.skip(l)
		}
		left[s.priority]--
	}
	f.Backlog.include(l, wanted)
}
