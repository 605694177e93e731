package oracle

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// trial is two real publishers and a subscriber, between which a test can cheat.
type trial struct {
	*Reader
	t       *testing.T
	pubs    [2]*ipc.Publisher
	writers [2]*Writer
}

func newTrial(t *testing.T, lossless bool) *trial {
	f := ipctest.New(t)
	journal := testkit.CloseAtEnd(t, testkit.Must(Create(filepath.Join(t.TempDir(), "journal"))))
	session := f.Open()
	x := &trial{t: t, Reader: testkit.Must(journal.Subscribe(session, ipc.SubscriberConfig{Queue: ipc.FIFO(8)}, 0, lossless))}
	for id := range x.pubs {
		x.pubs[id] = testkit.Must(session.DeclarePublisher(Key, ipc.PublisherConfig{}))
		x.writers[id] = journal.Writer(id)
	}
	testkit.CloseAtEnd(t, x.Subscriber)
	return x
}

func (x *trial) publish(id, priority int) {
	testkit.OK(x.t, x.writers[id].Publish(x.t.Context(), x.pubs[id], Message{Priority: priority}))
}

// publishAndKeep returns the publisher's own view of the sample.
func (x *trial) publishAndKeep() []byte {
	loan := testkit.Must(x.pubs[0].TryLoan(2 * MinSize))
	payload := loan.Bytes()
	testkit.OK(x.t, x.writers[0].send(Message{}, func() (int, error) { return x.pubs[0].TryPublish(loan) }, payload))
	return payload
}

// show takes all that waits, and shows the reader those at the given places.
func (x *trial) show(places ...int) error {
	return x.take(func() (shown []ipc.Sample, err error) {
		all := make([]ipc.Sample, 8)
		x.t.Cleanup(func() { ipc.ReleaseAll(all) })
		n, err := x.Subscriber.RecvBatch(x.t.Context(), all)
		for _, place := range places {
			shown = append(shown, all[place])
		}
		for place, sample := range all[:n] {
			if !slices.Contains(places, place) {
				sample.Release()
			}
		}
		return shown, err
	})
}

// miscount audits with counts that are off by that much.
func (x *trial) miscount(missed uint64, waiting int) error {
	return x.audit(func() ipc.SubscriberStats {
		stats := x.Subscriber.Stats()
		stats.Missed += missed
		stats.Waiting += waiting
		return stats
	})
}

// Each case breaks one promise, or none, and the reader must say which.
func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		name     string
		lossless bool
		want     error
		play     func(x *trial) error
	}{
		{"honest", true, nil, func(x *trial) error {
			x.publish(0, 0)
			x.publish(1, 0)
			x.publish(0, 1)
			return errors.Join(x.Audit(), x.show(0, 1, 2), x.Finish())
		}},
		{"torn", false, ErrTorn, func(x *trial) error {
			x.publishAndKeep()[MinSize]++
			return x.show(0)
		}},
		{"changed while held", false, ErrChanged, func(x *trial) error {
			payload := x.publishAndKeep()
			testkit.OK(x.t, x.show(0))
			payload[MinSize]++
			return x.Release(0)
		}},
		{"replaced by a whole sample while held", false, ErrChanged, func(x *trial) error {
			payload := x.publishAndKeep()
			testkit.OK(x.t, x.show(0))
			label{number: 2}.write(payload)
			return x.Release(0)
		}},
		{"twice", false, ErrOrder, func(x *trial) error {
			x.publish(0, 0)
			return x.show(0, 0)
		}},
		{"two publishers swapped", false, ErrOrder, func(x *trial) error {
			x.publish(0, 0)
			x.publish(1, 0)
			return x.show(1, 0)
		}},
		{"low priority first", false, ErrOrder, func(x *trial) error {
			x.publish(0, 0)
			x.publish(1, 2)
			return x.show(1, 0)
		}},
		{"a gap in a FIFO", true, ErrCount, func(x *trial) error {
			x.publish(0, 0)
			x.publish(0, 0)
			return x.show(1)
		}},
		{"a miss in a FIFO", true, ErrCount, func(x *trial) error {
			x.publish(0, 0)
			return x.miscount(1, -1)
		}},
		{"lost and not counted", false, ErrCount, func(x *trial) error {
			x.publish(0, 0)
			return x.miscount(0, -1)
		}},
		{"counted twice", false, ErrCount, func(x *trial) error {
			x.publish(0, 0)
			return x.miscount(1, 0)
		}},
		{"lost after a death within a publish", false, ErrCount, func(x *trial) error {
			x.journal.byWriter[1].begun.Add(5)
			x.journal.MarkDead(1)
			testkit.OK(x.t, x.Audit())
			x.publish(0, 0)
			return x.miscount(0, -1)
		}},
	} {
		t.Run(c.name, func(t *testing.T) { testkit.Is(t, c.play(newTrial(t, c.lossless)), c.want) })
	}
}
