package link

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
	"github.com/samepage-ipc/samepage/shm"
)

// newLane returns both ends of a link's first lane, with no connection between them.
func newLane(t *testing.T, config LaneConfig) (*LaneWriter, *LaneReader) {
	t.Helper()
	file := testkit.Must(shm.NewFile(linkFormat, config.linkBytes(MaxLanes)))
	view := testkit.Must(config.mapLink(file))
	control := testkit.Must(wake.CreateControl(t.TempDir()+"/bell", 0o600))
	t.Cleanup(func() {
		view.Close()
		testkit.OK(t, file.Close())
		testkit.OK(t, control.Close())
	})
	both := endpoint{header: headerOf(view), laneConfig: config, view: view, peer: control}
	writer := testkit.Must((&Sender{endpoint: both, tickets: control.Tickets(0)}).AddLane())
	reader, _, err := (&Receiver{endpoint: both}).NextLane()
	testkit.OK(t, err)
	return &writer, &reader
}

func TestEveryEntryOfAFullLaneFindsItsRun(t *testing.T) {
	for _, capacity := range []int{1, 100, runNumbers - MaxRun, runNumbers, 2*runNumbers + 7} {
		writer, reader := newLane(t, LaneConfig{Kind: FIFO, Capacity: capacity, ReturnCapacity: 1})
		var (
			pushed, taken uint64
			index         int
			front         Front
		)
		for taken < uint64(5*capacity+1000) {
			for ; writer.Len() < capacity; pushed++ {
				index++
				if pushed%997 < 900 || index == MaxRun { // mostly the worst case, runs of one
					index = 0
					writer.NextRunHeader().Sequence = pushed
				}
				writer.Append(NewEntry(0, index, DefaultTopic, 0))
			}
			if !reader.Peek(&front) || front.Run.Sequence+front.Entry.Index() != taken {
				t.Fatalf("capacity %d: entry %d has index %d in the run from %d", capacity, taken, front.Entry.Index(), front.Run.Sequence)
			}
			reader.Take(1)
			taken++
		}
	}
}

func TestAnEntryKeepsItsLargestFieldsApart(t *testing.T) {
	e := NewEntry(slab.Span(62|61<<6), MaxRun-1, TopicInEnvelope, MaxEntrySize)
	testkit.Equal(t, "fields", [6]uint64{e.FirstUnit(), e.Units(), e.Index(), uint64(e.Topic()), e.Size(), e.run()},
		[6]uint64{62, 62, MaxRun - 1, TopicInEnvelope, MaxEntrySize, 0})
}

func TestAReturnGrowsWhileItCan(t *testing.T) {
	const returns = 4
	writer, reader := newLane(t, LaneConfig{Kind: Ring, Capacity: 1, ReturnCapacity: returns})
	give := func(block uint32, units uint64, kind ReturnKind) {
		t.Helper()
		testkit.Equal(t, "returned", reader.Return(slab.Set{Block: block, Units: units}, kind), true)
	}
	expect := func(block uint32, units uint64, kind ReturnKind) {
		t.Helper()
		set, got, _ := writer.NextReturn()
		testkit.Equal(t, "samples", set, slab.Set{Block: block, Units: units})
		testkit.Equal(t, "kind", got, kind)
	}
	for unit := range slab.BlockUnits - 1 { // in one entry, or they would not fit
		give(7, 1<<unit, Released)
	}
	expect(7, 1<<63-1, Released)
	_, _, found := writer.NextReturn()
	testkit.Equal(t, "found more", found, false)

	give(7, 1<<63, Released)
	give(7, 1, Released) // lent again, so it needs a new entry
	give(7, 2, Forfeited)
	give(7, 4, Released)
	testkit.Equal(t, "returned past the bound", reader.Return(slab.Set{Block: 8, Units: 1}, Released), false)
	expect(7, 1<<63, Released)
	expect(7, 1, Released)
	expect(7, 2, Forfeited)
	expect(7, 4, Released)
}
