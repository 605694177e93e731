package fanout

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// history holds a reference to the last few samples of each key.
type history struct {
	store *store
	depth int
	byKey map[string]*recent
	keys  []*recent // this and those in byChunk are only appended to, so a Search can read them
	// byChunk lists the keys that have each chunk, so that a new subscription need not look at all of them.
	byChunk map[string][]*recent

	buffers bitmap
	bytes   int // that they occupy
	packed  int // that they would, if none had been cut short

	envelopeBytes int // counting a batch's once for each sample
}

// recent is a circular buffer.
type recent struct {
	key     string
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
		r = h.addKey(s.topic.key)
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
	h.count(s)
	// A publish that had to wait may have been overtaken.
	for i := len(r.samples) - 1; i > 0 && (*r.at(i)).sequence < (*r.at(i - 1)).sequence; i-- {
		*r.at(i), *r.at(i - 1) = *r.at(i - 1), *r.at(i)
	}
}

func (h *history) addKey(key string) *recent {
	if h.byKey == nil {
		h.byKey, h.byChunk = map[string]*recent{}, map[string][]*recent{}
	}
	r := &recent{key: key}
	h.byKey[key], h.keys = r, append(h.keys, r)
	for chunk := range strings.SplitSeq(key, "/") {
		if keys := h.byChunk[chunk]; len(keys) == 0 || keys[len(keys)-1] != r {
			h.byChunk[chunk] = append(keys, r)
		}
	}
	return r
}

func (h *history) count(s *sample) {
	h.buffers.add(s.set())
	h.bytes += s.buffer.Footprint()
	h.packed += h.store.payloads.Footprint(s.buffer.Len())
	h.envelopeBytes += s.envelopeBytes()
}

func (h *history) uncount(s *sample) {
	h.buffers.remove(s.set())
	h.bytes -= s.buffer.Footprint()
	h.packed -= h.store.payloads.Footprint(s.buffer.Len())
	h.envelopeBytes -= s.envelopeBytes()
}

func (h *history) drop(s *sample) {
	h.uncount(s)
	h.store.release(s.set())
}

func (h *history) clear() {
	for _, r := range h.byKey {
		for _, s := range r.samples {
			h.drop(s)
		}
	}
	h.byKey, h.keys, h.byChunk = nil, nil, nil
}

// near returns every key that an expression matches, and perhaps others. The caller must not edit them.
func (h *history) near(expr string) []*recent {
	if keyexpr.IsConcrete(expr) {
		if r := h.byKey[expr]; r != nil {
			return []*recent{r}
		}
		return nil
	}
	keys := h.keys
	for chunk := range strings.SplitSeq(expr, "/") {
		if having := h.byChunk[chunk]; !strings.Contains(chunk, "*") && len(having) < len(keys) {
			keys = having
		}
	}
	return keys
}

func filterKeys(keys []*recent, wanted func(key string) bool) (found []*recent) {
	for _, r := range keys {
		if wanted(r.key) {
			found = append(found, r)
		}
	}
	return found
}

// oldestFirst returns the samples of some keys, which may repeat.
func oldestFirst(keys []*recent) []*sample {
	type numbered struct { // sorting the samples themselves would miss the cache at each comparison
		sequence uint64
		sample   *sample
	}
	found := make([]numbered, 0, len(keys))
	for _, r := range keys {
		for _, s := range r.samples {
			found = append(found, numbered{s.sequence, s})
		}
	}
	slices.SortFunc(found, func(a, b numbered) int { return cmp.Compare(a.sequence, b.sequence) })
	found = slices.Compact(found)
	samples := make([]*sample, len(found))
	for i := range found {
		samples[i] = found[i].sample
	}
	return samples
}

// has reports whether a link owes a sample, or its group has ever had it.
func (l *Link) has(s *sample) bool {
	return l.owes.hasAll(s.set()) || l.group != nil && s.jobOf(l.group.name) != nil
}

// replay gives a link history. A new link's lanes are made to fit it; on an old
// one, what does not fit is missed, oldest first, or else waits for its group.
func (f *Fanout) replay(l *Link, samples []*sample, wanted func(key string) bool) {
	if f.config.History > 0 {
		f.replayWithin(l, samples, func(*Lane) int { return l.capacity })
		f.Backlog.include(l, wanted)
	}
}

// replayLate is for history that newer samples may have overtaken, and that must not evict those from a ring.
func (f *Fanout) replayLate(l *Link, samples []*sample) {
	f.replayWithin(l, samples, func(ln *Lane) int { return l.capacity - ln.out.Len() })
}

func (f *Fanout) replayWithin(l *Link, samples []*sample, ringRoom func(*Lane) int) {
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
		case l.kind == link.Ring && l.group == nil && ln != nil && left[s.priority] > ringRoom(ln): // later ones need its place
			f.Links.skip(l)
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
}
