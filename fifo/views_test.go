package fifo_test

import (
	"testing"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestTheQuickViewsMixWithTheirEnds(t *testing.T) {
	mem := testkit.Share(t, fifo.Size[uint64](4)).Bytes
	testkit.OK(t, fifo.Init[uint64](mem, 4))
	producer, consumer := testkit.Must(fifo.NewProducer[uint64](mem)), testkit.Must(fifo.NewConsumer[uint64](mem))
	appender, taker := producer.Appender(), consumer.Taker()
	for n := uint64(0); n < 40; n += 4 {
		appender.Append(n)
		testkit.OK(t, producer.TryPush(n+1))
		appender.AppendAll([]uint64{n + 2, n + 3})
		testkit.Is(t, producer.TryPush(0), fifo.ErrFull)

		testkit.Equal(t, "popped", testkit.Must(consumer.TryPop()), n)
		for position := n + 1; position < n+4; position++ {
			entry, ahead := taker.At(position)
			testkit.Equal(t, "entry and stamp", [2]uint64{*entry, uint64(ahead)}, [2]uint64{position, 0})
		}
		taker.Skip(3)
		_, ahead := taker.At(taker.Position())
		testkit.Equal(t, "the next is yet to come", ahead < 0, true)
		testkit.Equal(t, "unread", producer.Len(), 0)
	}
}
