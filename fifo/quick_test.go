package fifo_test

import (
	"testing"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/testproc"
)

func TestTheQuickViewsMixWithTheirEnds(t *testing.T) {
	mem := testproc.Share(t, fifo.Size[uint64](4)).Bytes
	testproc.OK(t, fifo.Init[uint64](mem, 4))
	producer, consumer := testproc.Must(fifo.NewProducer[uint64](mem)), testproc.Must(fifo.NewConsumer[uint64](mem))
	appender, taker := producer.Appender(), consumer.Taker()
	for n := uint64(0); n < 40; n += 4 {
		appender.Append(n)
		testproc.OK(t, producer.TryPush(n+1))
		appender.AppendAll([]uint64{n + 2, n + 3})
		testproc.Is(t, producer.TryPush(0), fifo.ErrFull)

		testproc.Equal(t, "popped", testproc.Must(consumer.TryPop()), n)
		for position := n + 1; position < n+4; position++ {
			entry, ahead := taker.At(position)
			testproc.Equal(t, "entry and stamp", [2]uint64{*entry, uint64(ahead)}, [2]uint64{position, 0})
		}
		taker.Skip(3)
		_, ahead := taker.At(taker.Position())
		testproc.Equal(t, "the next is yet to come", ahead < 0, true)
		testproc.Equal(t, "unread", producer.Len(), 0)
	}
}
