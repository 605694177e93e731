package fanout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testproc"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

func TestADictionaryFindsWhatItHasWritten(t *testing.T) {
	cells := make([]byte, link.DictionaryBytes)
	d := newDictionary(cells, "own")
	labels := []Label{{Delete: true}, {HasEncoding: true}, {Key: "k0", Encoding: "e", HasEncoding: true}}
	for i := range 1000 {
		labels = append(labels, Label{Key: fmt.Sprint(strings.Repeat("k", 1+i%100), i)})
	}
	numbers := map[Label]uint32{}
	for _, label := range labels {
		testproc.Equal(t, "found before it was added", d.Find(&label), nil)
		numbers[label] = d.Add(&label).number
	}
	for _, label := range labels {
		number := d.Find(&label).number
		testproc.Equal(t, "number", number, numbers[label])
		written, _, _ := link.SplitEnvelope(cells[number*link.Unit:])
		e := link.ParseLabel(string(written))
		testproc.Equal(t, "label in the pool", Label{e.Key, e.Encoding, e.HasEncoding, e.Delete}, label)
	}
	testproc.Equal(t, "no label", d.Find(new(Label)), d.Own)
}

func TestAFullDictionaryLeavesLabelsToEnvelopes(t *testing.T) {
	d := newDictionary(make([]byte, 4*link.Unit), "own")
	for i, want := range []bool{false, false, true, true} {
		testproc.Equal(t, "needs an envelope", d.Add(&Label{Key: fmt.Sprint(i)}).NeedsEnvelope(), want)
	}
	testproc.Equal(t, "kept", d.FindKey("2"), nil)
}
