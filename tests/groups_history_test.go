package tests

import (
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestGroupGetsHistoryOnce(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{History: 2})
	f.Put(pub, "a", 0)
	f.Put(pub, "b", 0)
	first := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	f.receive(first, "a")
	second := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	testkit.OK(t, first.Close())
	f.receive(second, "b!")
	f.ExpectEmpty(second)
}

func TestARestartedGroupGetsOnlyWhatItHasNeverHad(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{History: 3})
	f.Put(pub, "replayed", 0)
	first := f.Subscriber("k", defaultMember)
	f.receive(first, "replayed")
	f.putEach(pub, "live")
	f.receive(first, "live")
	testkit.OK(t, first.Close())
	testkit.Eventually(t, func() bool { // until the publisher has forgotten the group
		pub.Stats()
		return len(f.inspect().Publishers[0].Groups) == 0
	})
	f.Put(pub, "meanwhile", 0)

	second := f.Subscriber("k", defaultMember)
	f.receive(second, "meanwhile")
	f.ExpectEmpty(second)
	f.receive(f.Subscriber("k", ipc.SubscriberConfig{Group: "other"}), "replayed", "live", "meanwhile")
}

func TestHistoryAtAnAddWaitsForAMembersShortQueue(t *testing.T) {
	f := newFixture(t)
	member := f.Subscriber("k/a", defaultMember)
	pub := f.Publisher("k/*", ipc.PublisherConfig{History: 10})
	texts := strings.Fields("0 1 2 3 4 5 6 7 8 9")
	for _, text := range texts {
		f.Put(pub, text, 0, ipc.WithKey("k/b"))
	}
	testkit.OK(t, member.Add("k/b"))
	f.receive(member, texts...)
}

// The first member never took the job, so the group has not had it.
func TestAnOfferThatWasWithdrawnComesAsHistory(t *testing.T) {
	f := newFixture(t)
	member := f.Subscriber("k", memberOf(ipc.FIFO(0)))
	pub := f.Publisher("k", ipc.PublisherConfig{History: 1})
	waiting := f.blockedPut(f.Ctx, pub, "a", 0)
	testkit.OK(t, member.Close())
	testkit.OK(t, waiting.Wait())
	f.receive(f.Subscriber("k", memberOf(ipc.FIFO(0))), "a")
}
