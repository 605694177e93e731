package fanout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

func TestADictionaryFindsWhatItHasWritten(t *testing.T) {
	s := newStore(t)
	d := newDictionary(s.chunks, "own")
	labels := []Label{{Delete: true}, {HasEncoding: true}, {Key: "k0", Encoding: "e", HasEncoding: true}}
	for i := range 1000 {
		labels = append(labels, Label{Key: fmt.Sprint(strings.Repeat("k", 1+i%100), i)})
	}
	numbers := map[Label]uint32{}
	for _, label := range labels {
		testkit.Equal(t, "found before it was added", d.Find(&label), nil)
		numbers[label] = d.Add(&label).number
		newBuffer(s.payloads) // so that the chunks are apart
	}
	for _, label := range labels {
		number := d.Find(&label).number
		testkit.Equal(t, "number", number, numbers[label])
		start, n := link.FindCell(s.segment.view.Bytes(), number)
		written, _, _ := link.SplitEnvelope(s.segment.view.Bytes()[start:][:n])
		e := link.ParseLabel(string(written))
		testkit.Equal(t, "label in the pool", Label{e.Key, e.Encoding, e.HasEncoding, e.Delete}, label)
	}
	testkit.Equal(t, "no label", d.Find(new(Label)), d.Default)
}

func TestAFullDictionaryLeavesLabelsToEnvelopes(t *testing.T) {
	const room = link.TopicInEnvelope - link.DirectoryCells
	d := newDictionary(newStore(t).chunks, "own")
	for i := range room + 2 {
		testkit.Equal(t, "needs an envelope", d.Add(&Label{Key: fmt.Sprint(i)}).NeedsEnvelope(), i >= room)
	}
	testkit.Equal(t, "kept", d.FindKey(fmt.Sprint(room)), nil)
}
