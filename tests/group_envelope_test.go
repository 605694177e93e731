package tests

import (
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// Small envelopes lie in the mirror and large ones beside it, and a buffer's next
// sample may have none.
func TestOrphansKeepTheirOwnEnvelopes(t *testing.T) {
	f, drops := newFixture(t), make(chan ipc.Drop, 1)
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 64, OnDrop: func(d ipc.Drop) { drops <- d }})
	for _, attachment := range []string{"small", "", strings.Repeat("large", 100), "small again", ""} {
		var opts []ipc.Option
		if attachment != "" {
			opts = append(opts, ipc.WithAttachment([]byte(attachment)))
		}
		leaver := f.Subscriber("k", memberOf(ipc.FIFO(1)))
		f.Put(pub, "job", 1, opts...)
		heir := f.Subscriber("k", memberOf(ipc.FIFO(1)))
		testkit.OK(t, leaver.Close())
		sample := testkit.Must(heir.Recv(f.Ctx))
		testkit.Equal(t, "redelivered attachment", string(sample.Attachment()), attachment)
		testkit.OK(t, heir.Close())
		sample.Forfeit()
		testkit.Equal(t, "dropped attachment", string((<-drops).Attachment), attachment)
	}
}
