package fanout

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// history keeps the last few samples of each key for later subscribers, with a reference to each.
type history struct {
	depth int
	byKey map[string]*keyHistory
	// These lists are only appended to, so a Search can read them outside the gate.
	keys []*keyHistory
	// byChunk lists the keys that have each chunk, so that a new subscription need not look at all of them.
	byChunk map[string][]*keyHistory

	payloads      bitmap
	bytes         int // that they occupy
	packedBytes   int // that they would, if no loan had been cut short
	envelopeBytes int // an envelope that a batch shares counts for each of its samples

	store *sampleStore
	decay *Decay
}

// keyHistory is one key's samples, in a circular buffer.
type keyHistory struct {
	key     string
	samples []*sampleMeta
	oldest  int // an index of samples
}

// at returns the place of the ith oldest sample.
func (k *keyHistory) at(i int) **sampleMeta { return &k.samples[(k.oldest+i)%len(k.samples)] }

// sortNewest moves the sample that was added last to its place. A publish that had to wait may have been overtaken.
func (k *keyHistory) sortNewest() {
	for i := len(k.samples) - 1; i > 0; i-- {
		earlier, later := k.at(i-1), k.at(i)
		if (*earlier).sequence <= (*later).sequence {
			return
		}
		*earlier, *later = *later, *earlier
	}
}

// add keeps a sample, if need be in place of its key's oldest.
func (h *history) add(s *sampleMeta) {
	if h.depth == 0 {
		return
	}
	k := h.byKey[s.topic.key]
	if k == nil {
		k = h.addKey(s.topic.key)
	}
	bytesBefore := h.bytes
	if len(k.samples) < h.depth {
		k.samples = append(k.samples, s)
	} else {
		oldest := k.at(0)
		if (*oldest).sequence >= s.sequence {
			return
		}
		h.release(*oldest)
		*oldest = s
		k.oldest = (k.oldest + 1) % len(k.samples)
	}
	s.payload.Retain()
	h.count(s)
	k.sortNewest()
	if h.bytes < bytesBefore { // it has let go of a larger sample
		h.decay.startIfNeeded(s.payload.Len())
	}
}

func (h *history) addKey(key string) *keyHistory {
	if h.byKey == nil {
		h.byKey = map[string]*keyHistory{}
		h.byChunk = map[string][]*keyHistory{}
	}
	k := &keyHistory{key: key}
	h.byKey[key] = k
	h.keys = append(h.keys, k)
	for chunk := range strings.SplitSeq(key, "/") {
		if keys := h.byChunk[chunk]; len(keys) == 0 || keys[len(keys)-1] != k { // a key may repeat a chunk
			h.byChunk[chunk] = append(keys, k)
		}
	}
	return k
}

// count adds a sample to the totals.
func (h *history) count(s *sampleMeta) {
	h.payloads.add(s.set())
	h.bytes += s.payload.Footprint()
	h.packedBytes += h.store.payloads.Footprint(s.payload.Len())
	h.envelopeBytes += s.envelopeBytes()
}

// uncount undoes count.
func (h *history) uncount(s *sampleMeta) {
	h.payloads.remove(s.set())
	h.bytes -= s.payload.Footprint()
	h.packedBytes -= h.store.payloads.Footprint(s.payload.Len())
	h.envelopeBytes -= s.envelopeBytes()
}

func (h *history) release(s *sampleMeta) {
	h.uncount(s)
	h.store.release(s.set())
}

// clear releases every sample.
func (h *history) clear() {
	for _, k := range h.byKey {
		for _, s := range k.samples {
			h.release(s)
		}
	}
	h.byKey, h.keys, h.byChunk = nil, nil, nil
}

// candidates returns every key that an expression matches, and perhaps others. The caller must not edit the slice.
func (h *history) candidates(expr string) []*keyHistory {
	if keyexpr.IsConcrete(expr) {
		if k := h.byKey[expr]; k != nil {
			return []*keyHistory{k}
		}
		return nil
	}
	keys := h.keys
	for chunk := range strings.SplitSeq(expr, "/") {
		if withChunk := h.byChunk[chunk]; !strings.Contains(chunk, "*") && len(withChunk) < len(keys) {
			keys = withChunk
		}
	}
	return keys
}

func filterKeys(keys []*keyHistory, wanted func(key string) bool) (found []*keyHistory) {
	for _, k := range keys {
		if wanted(k.key) {
			found = append(found, k)
		}
	}
	return found
}

// oldestFirst returns the samples of some keys in order of sequence, once each even if a key is repeated.
func oldestFirst(keys []*keyHistory) []*sampleMeta {
	type numbered struct { // sorting the samples themselves would miss the cache at each comparison
		sequence uint64
		sample   *sampleMeta
	}
	found := make([]numbered, 0, len(keys))
	for _, k := range keys {
		for _, s := range k.samples {
			found = append(found, numbered{s.sequence, s})
		}
	}
	slices.SortFunc(found, func(a, b numbered) int { return cmp.Compare(a.sequence, b.sequence) })
	found = slices.Compact(found)
	samples := make([]*sampleMeta, len(found))
	for i := range found {
		samples[i] = found[i].sample
	}
	return samples
}
