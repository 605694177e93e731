package fanout

import (
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestHistoryKeepsEachKeysNewestInOrder(t *testing.T) {
	h := history{store: newStore(t), depth: 2}
	add := func(key string, sequences ...uint64) {
		for _, sequence := range sequences {
			s := h.store.saveMeta(&sampleMeta{payload: newBuffer(h.store.payloads), topic: &Topic{key: key}, sequence: sequence})
			h.add(s)
			h.store.release(s.set())
		}
	}
	kept := func(wanted func(string) bool) (text string) {
		for _, s := range oldestFirst(filterKeys(h.candidates("**"), wanted)) {
			text += fmt.Sprint(s.topic.key, s.sequence, " ")
		}
		return text
	}
	add("a", 1, 5, 4, 2) // the last two were overtaken
	add("b", 3)
	testkit.Equal(t, "all", kept(func(string) bool { return true }), "b3 a4 a5 ")
	add("a", 6)
	testkit.Equal(t, "one key", kept(func(key string) bool { return key == "a" }), "a5 a6 ")
	testkit.Equal(t, "bytes", h.bytes, 3*slab.Align)
	h.clear()
	testkit.Equal(t, "in use", h.store.payloads.InUse(), 0)
}
