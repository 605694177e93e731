package tests

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// A publisher remembers that a member matches no orphan, but only while that is so.
func TestMemberPassedOverGetsLaterOrphans(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k/*", ipc.PublisherConfig{RequireGroup: crew})
	strand := func(key string) {
		leaver := f.Subscriber(key, memberOf(ipc.FIFO(8)))
		f.Put(pub, key, 1, ipc.WithKey(key))
		testkit.OK(t, leaver.Close())
		pub.Stats() // it is an orphan by now
	}
	strand("k/nobody")
	strand("k/added")
	member := f.Subscriber("k/own", memberOf(ipc.FIFO(1)))
	f.Put(pub, "first", 1, ipc.WithKey("k/own"))
	leaver := f.Subscriber("k/own", memberOf(ipc.FIFO(1)))
	f.Put(pub, "second", 1, ipc.WithKey("k/own"))
	f.work(member, "first")
	pub.Stats()
	testkit.OK(t, leaver.Close())
	f.work(member, "second!")
	testkit.OK(t, member.Add("k/added"))
	f.work(member, "k/added!")
}
