package tests

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// obedientMember does as each line says, and answers with the job concerned.
var obedientMember = testkit.Role("obedient member", func(p *testkit.Parent) error {
	sub := testkit.Must(ipctest.Join(p).DeclareSubscriber("k", memberOf(ipc.FIFO(8))))
	for p.Send("joined"); ; {
		order := p.ReadLine()
		if order == "close" {
			testkit.Check(sub.Close())
			p.Send("closed")
			continue
		}
		sample := testkit.Must(sub.Recv(context.Background()))
		job := describeJob(sample)
		if order == "do" {
			sample.Release()
		}
		p.Send(job)
	}
})

// member starts a child, and has it carry out orders, each followed by its answer.
func (f *fixture) member(dialogue ...string) *testkit.Child {
	child := f.Start(obedientMember)
	child.Expect("joined")
	converse(child, dialogue...)
	return child
}

func converse(child *testkit.Child, dialogue ...string) {
	for i := 0; i < len(dialogue); i += 2 {
		child.Send(dialogue[i])
		child.Expect(dialogue[i+1])
	}
}

func TestDeadMemberPassesOnWhatItHadNotReleased(t *testing.T) {
	f := newFixture(t)
	child, pub := f.member(), f.Publisher("k", ipc.PublisherConfig{})
	f.jobs(pub, "a", "b", "c", "d", "e")
	converse(child, "hold", "a", "do", "b", "hold", "c")
	heir := f.Subscriber("k", memberOf(ipc.FIFO(2)))
	child.Kill()
	f.work(heir, "a!", "c!", "d!", "e!")
	f.ExpectEmpty(heir)
	testkit.Equal(t, "counts", pub.Stats(), ipc.PublisherStats{Published: 5, Subscribers: 1, Redelivered: 4})
}

func TestClosedMemberKeepsWhatItHoldsUntilItDies(t *testing.T) {
	f := newFixture(t)
	child, pub := f.member(), f.Publisher("k", ipc.PublisherConfig{})
	f.jobs(pub, "a", "b")
	heir := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	converse(child, "hold", "a", "close", "closed")
	f.work(heir, "b!")
	child.Stop()
	testkit.Equal(t, "redelivered", pub.Stats().Redelivered, 1)
	child.Kill()
	f.work(heir, "a!")
}

func TestDeadMemberHasNoSayInTheQueueKind(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	f.member().Kill()
	f.SubscriberIn(session, "k", memberOf(ipc.Ring(8)))
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestPoisonIsDroppedAfterThreeDeaths(t *testing.T) {
	f, log := newFixture(t), make(logLines, 8)
	session := f.OpenWith(ipc.Config{Logger: slog.New(slog.NewTextHandler(log, nil))})
	pub := f.PublisherIn(session, "k", ipc.PublisherConfig{RequireGroup: crew})
	first := f.member()
	f.jobs(pub, "poison", "innocent")
	converse(first, "hold", "poison")
	first.Kill()
	for range 2 {
		pub.Stats() // the death is seen before the next member is
		f.member("hold", "poison!").Kill()
	}
	if line := <-log; !strings.Contains(line, `group=crew samples=1 sequence=1 cause="members died holding them"`) {
		t.Errorf("the log says %s", line)
	}
	// The next job has the same buffer, and none of its strikes.
	fourth := f.member("do", "innocent!")
	f.jobs(pub, "next")
	converse(fourth, "hold", "next")
	fourth.Kill()
	f.member("do", "next!")
	testkit.OK(t, pub.Flush(f.Ctx))
	testkit.Equal(t, "counts", pub.Stats(), ipc.PublisherStats{Published: 3, Subscribers: 1, Redelivered: 6, Dropped: 1})
}
