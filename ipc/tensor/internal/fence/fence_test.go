package fence

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/shm"
)

func TestAStateOutlastsALateWriteAndTheMapping(t *testing.T) {
	producer := testkit.Must(New(3))
	defer func() { testkit.OK(t, producer.Close()) }()
	consumer := testkit.Must(Attach(producer.File()))
	whole, torn, unknown := Fence{consumer, 0, 1}, Fence{consumer, 1, 2}, Fence{consumer, 2, 3}
	expect := func(want ...State) {
		t.Helper()
		testkit.Equal(t, "states", [...]State{whole.State(), torn.State(), unknown.State()}, [3]State(want))
	}
	Fence{producer, 0, 1}.Commit()
	Fence{producer, 1, 2}.Commit()
	producer.records[0].written.Store(1)
	expect(Written, Pending, Pending)

	testkit.Equal(t, "abandoned", consumer.Abandon(), 1)
	testkit.Equal(t, "what streams wait for", producer.records[1].written.Load(), 2)
	producer.records[1].written.Store(2)
	Fence{producer, 2, 3}.Commit()
	expect(Written, Abandoned, Pending)

	testkit.OK(t, consumer.Close())
	expect(Written, Abandoned, Abandoned)
	testkit.Equal(t, "for others", Fence{producer, 2, 3}.State(), Pending)
}

func TestTooLargeATableIsRefused(t *testing.T) {
	sparse := testkit.Must(shm.New(format, (MaxSlots+1)*recordBytes, shm.ReadWrite))
	defer func() { testkit.OK(t, sparse.Close()) }()
	_, err := Attach(sparse.File())
	testkit.Mentions(t, err, "exceed the limit")
}
