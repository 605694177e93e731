package bench

import (
	"testing"

	"github.com/samepage-ipc/samepage/ipc"
)

// team is a publisher and a group's members.
type team struct {
	pub     *ipc.Publisher
	members []*ipc.Subscriber
}

func newTeam(b *testing.B, group string, size int) team {
	d, cfg := newDomain(b), fifo
	cfg.Group = group
	t := team{pub: must(d.sending.DeclarePublisher(key, ipc.PublisherConfig{}))}
	for range size {
		t.members = append(t.members, must(d.receiving.DeclareSubscriber(key, cfg)))
		t.pub.Stats() // so that they take turns in this order
	}
	return t
}

// loans relies on idle members taking turns.
func (t team) loans() work {
	turn := 0
	return func(n int) {
		for i := range n {
			loan := must(t.pub.Loan(ctx, small))
			loan.Bytes()[0] = byte(i)
			must(t.pub.Publish(ctx, loan))
			sample := must(t.members[turn].TryRecv())
			verify(sample.Payload()[0] == byte(i))
			sample.Release()
			if turn++; turn == len(t.members) {
				turn = 0
			}
		}
	}
}

// backlogs publishes one by one, and has the members work only when they are
// well behind, so that none is idle at a choice.
func (t team) backlogs() work {
	const backlog = 64
	return func(n int) {
		for range n {
			for range backlog {
				must(t.pub.Publish(ctx, must(t.pub.Loan(ctx, small))))
			}
			for _, m := range t.members {
				for range backlog / len(t.members) {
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
		work func(team) work
	}{{"idle", team.loans}, {"behind", team.backlogs}} {
		b.Run(c.name, func(b *testing.B) {
			eachCount(b, []int{1, 2, 4}, func(b *testing.B, members int) {
				compare(b, c.work(newTeam(b, "workers", members)), c.work(newTeam(b, "", 1)))
			})
		})
	}
}
