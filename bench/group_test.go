package bench

import (
	"testing"

	"github.com/samepage-ipc/samepage/ipc"
)

// group is a publisher and a group's members. With no name, they are plain subscribers.
type group struct {
	pub     *ipc.Publisher
	members []*ipc.Subscriber
}

func newGroup(b *testing.B, name string, size int) group {
	d := newDomain(b)
	cfg := fifo
	cfg.Group = name
	g := group{pub: must(d.sending.DeclarePublisher(key, ipc.PublisherConfig{}))}
	for range size {
		g.members = append(g.members, must(d.receiving.DeclareSubscriber(key, cfg)))
		g.pub.Stats() // so that jobs go round them in this order
	}
	return g
}

// loans passes one job at a time, and relies on jobs going round idle members in order.
func (g group) loans() work {
	next := 0
	return func(n int) {
		for i := range n {
			loan := must(g.pub.Loan(ctx, small))
			loan.Bytes()[0] = byte(i)
			must(g.pub.Publish(ctx, loan))
			sample := must(g.members[next].TryRecv())
			verify(sample.Payload()[0] == byte(i))
			sample.Release()
			next++
			if next == len(g.members) {
				next = 0
			}
		}
	}
}

// backlogs publishes one by one, and has the members work only when they are
// well behind, so that none is idle at a choice.
func (g group) backlogs() work {
	const backlog = 64
	return func(n int) {
		for range n {
			for range backlog {
				must(g.pub.Publish(ctx, must(g.pub.Loan(ctx, small))))
			}
			for _, m := range g.members {
				for range backlog / len(g.members) {
					must(m.TryRecv()).Release()
				}
			}
		}
	}
}

// BenchmarkGroup's baseline is one plain subscriber. The count is of members.
func BenchmarkGroup(b *testing.B) {
	for _, c := range []struct {
		name string
		work func(group) work
	}{{"idle", group.loans}, {"behind", group.backlogs}} {
		b.Run(c.name, func(b *testing.B) {
			eachCount(b, []int{1, 2, 4}, func(b *testing.B, members int) {
				compare(b, c.work(newGroup(b, "workers", members)), c.work(newGroup(b, "", 1)))
			})
		})
	}
}
