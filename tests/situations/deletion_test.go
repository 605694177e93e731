package situations

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// twoSeconds passes on the actor's own timers, which fire in order however busy
// the machine is. Stats then waits for whatever the session has begun.
var twoSeconds = action("two-seconds", func(s *stage, _ words) error {
	time.Sleep(2 * time.Second)
	if s.sub != nil {
		s.sub.Stats()
	} else {
		s.pub.Stats()
	}
	return nil
})

// parts are what can be deleted, relative to an entry.
var parts = map[string]string{"domain": "..", "entry": ".", "bell": "bell", "socket": "socket", "inquiries": "inquiries", "declarations": "declarations"}

func (s *scene) delete(part string, of ...actor) {
	s.t.Helper()
	var paths []string
	for _, a := range of {
		entry := s.entryOf(a)
		if entry == "" {
			s.t.Fatalf("%s has no entry", a.name)
		}
		paths = append(paths, filepath.Join(entry, parts[part]))
	}
	for _, path := range slices.Compact(paths) {
		// A session that enters again meanwhile leaves the domain not empty.
		if err := os.RemoveAll(path); !errors.Is(err, unix.ENOTEMPTY) {
			testkit.OK(s.t, err)
		}
	}
}

func TestDeletionWhileInUse(t *testing.T) {
	t.Parallel()
	for part := range parts {
		for side, span := range map[string][2]int{"publisher": {0, 1}, "subscriber": {1, 2}, "both": {0, 2}} {
			if part == "domain" && side != "both" {
				continue
			}
			t.Run(part+" of "+side, func(t *testing.T) {
				s := newScene(t)
				pair := []actor{s.publisher("k"), s.subscriber("k", "fifo", 4)}
				pair[0].gives(1, say, "linked")
				pair[1].takes("linked")
				publishers := []actor{pair[0]}
				for range 3 {
					publishers = s.surviveDeletion(publishers, pair[1], func() { s.delete(part, pair[span[0]:span[1]]...) })
				}
				together(append(publishers, pair[1]), closeSession)
				s.expectEntries(0)
			})
		}
	}
}

// surviveDeletion returns the publishers and one more, so that the subscriber
// ends up with a link through each entry that it has had.
func (s *scene) surviveDeletion(publishers []actor, sub actor, deleteNow func()) []actor {
	pub := publishers[0]
	sub.do("begin", hear)
	deleteNow()
	pub.gives(1, say, "at-once")
	sub.gives("at-once", "finish")

	// Newcomers arrive while the others may be absent, and all then wait.
	newPub, newSub := s.publisher("k"), s.subscriber("k", "ring", 64)
	publishers = append(publishers, newPub)
	together([]actor{sub, newSub}, "begin", hear)
	together(append([]actor{sub}, publishers...), twoSeconds)
	newPub.gives(2, say, "found")
	sub.gives("found", "finish")
	newSub.gives("found", "finish")

	// Order holds between links of every age.
	var said []string
	for i := range 4 * len(publishers) {
		said = append(said, fmt.Sprint(i))
		publishers[i%len(publishers)].gives(2, say, i)
	}
	sub.takes(said...)
	newSub.takes(said...)
	newSub.do(closeSession)

	// Either end wakes the other, over each link.
	for _, p := range publishers {
		p.do("begin", say, 0, 1, 2, 3, 4, 5)
		testkit.Eventually(s.t, func() bool { return strings.Fields(sub.ask(counts))[2] == "4" })
		for i := range 6 {
			sub.gives(i, hear)
		}
		p.gives(1, "finish")
	}

	// Declared means connected, even to a process that is stopped.
	pub.Stop()
	sub.Stop()
	late := s.subscriber("k", "fifo", 4)
	late.gives(2, put, "k", "first")
	pub.Continue()
	pub.gives(2, say, "second")
	sub.Continue()
	sub.takes("first", "second")
	late.takes("first", "second")
	late.do(closeSession)
	sub.gives(fmt.Sprint(strings.Fields(sub.ask(counts))[0], " 0 0 ", len(publishers)), counts)
	return publishers
}

// The publisher never reads the retraction in the entry that it knew.
func TestRemoveSurvivesDeletion(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string][]string{"one expression": {"a"}, "all of them": {"a", "b"}} {
		for _, looked := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", absence seen: ", looked), func(t *testing.T) {
				s := newScene(t)
				pub, sub := s.start().do(open), s.subscriber("a", "fifo", 4).do(add, "b")
				pub.gives(1, put, "a", "linked")
				sub.takes("linked")
				sub.Stop()
				s.delete("entry", sub)
				if looked {
					pub.do(publish, "unrelated")
				}
				pub.Stop()
				sub.Continue()
				for _, key := range keys {
					sub.do(remove, key)
				}
				pub.Continue()
				pub.gives(0, put, "a", "removed")
				pub.gives(2-len(keys), put, "b", "kept")
			})
		}
	}
}

func TestRemoveReachesAPublisherThatWasAbsent(t *testing.T) {
	s := newScene(t)
	pub, sub := s.publisher("k"), s.subscriber("k", "fifo", 4)
	pub.gives(1, say, "linked")
	pub.Stop()
	s.delete("domain", pub)
	sub.do(remove, "k")
	pub.Continue()
	pub.do(twoSeconds).gives(0, say, "removed")
}

func TestDeathIsSeenAfterDeletion(t *testing.T) {
	s := newScene(t)
	pub, sub := s.publisher("k"), s.subscriber("k", "ends", 4)
	pub.gives(1, say, "last")
	s.delete("domain", pub)
	together([]actor{pub, sub}, twoSeconds)
	pub.Kill()
	sub.gives("last", hear)
	sub.gives(ipc.Died, hear)
	sub.do(closeSession)
	s.expectEntries(0)
}

func TestLinkThatWasWaitingSurvivesDeletion(t *testing.T) {
	s := newScene(t)
	sub := s.subscriber("k", "fifo", 4)
	sub.Stop()
	s.publisher("k").do(say, "early").do(closeSession)
	s.delete("domain", sub)
	sub.Continue()
	sub.do(twoSeconds)
	s.publisher("k").gives(1, say, "late")
	sub.takes("early", "late")
}

// Compaction writes a new file, of which peers that found none know nothing.
func TestCompactionDoesNotHideADeletion(t *testing.T) {
	s := newScene(t)
	pub, sub := s.start().do(open), s.subscriber("kept", "fifo", 1).do(speakers, 300)
	sub.Stop()
	s.delete("declarations", sub)
	pub.do(publish, "kept")
	sub.Send(closeSpeakers, 300)
	sub.Continue()
	testkit.Must(sub.answer())
	sub.do(twoSeconds)
	pub.gives(1, say, "found")
}

// reenter COUNT loses its entry again and again. Declaring enters at once.
var reenter = action("reenter", func(s *stage, w words) (err error) {
	for i := 0; i < w.int(0) && err == nil; i++ {
		err = errors.Join(os.Rename(s.dir, fmt.Sprint(s.dir, i)), s.sub.Add("extra"), s.sub.Remove("extra"))
	}
	return err
})

func TestManyDeletionsCostLittle(t *testing.T) {
	const times = 100
	s := newScene(t)
	sub := s.start()
	unopened := sub.ask(usage)
	sub.do(open).do(subscribe, "k", "fifo", 4)
	var before, after int
	testkit.Must(fmt.Sscan(sub.ask(usage), &before))
	testkit.Must(fmt.Sscan(sub.do(reenter, times).ask(usage), &after))
	if after-before > 2*times+2 { // upkeep may have entered once too
		t.Errorf("%d deletions cost %d descriptors", times, after-before)
	}
	sub.do("begin", hear)
	s.publisher("k").gives(1, say, "found")
	sub.gives("found", "finish")
	sub.do(closeSession).comesTo(unopened, usage)
}
