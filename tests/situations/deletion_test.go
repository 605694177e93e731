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

// awaitUpkeep lets the session's periodic upkeep run. It sleeps on the process's own timers,
// which fire in order however busy the machine is. Stats then waits for whatever the
// session has begun.
var awaitUpkeep = action("awaitUpkeep", func(s *state, _ words) error {
	time.Sleep(2 * time.Second)
	if s.sub != nil {
		s.sub.Stats()
	} else {
		s.pub.Stats()
	}
	return nil
})

// parts are what can be deleted, relative to an entry.
var parts = map[string]string{
	"domain":       "..",
	"entry":        ".",
	"bell":         "bell",
	"socket":       "socket",
	"inquiries":    "inquiries",
	"declarations": "declarations",
}

func (f *fixture) delete(part string, of ...process) {
	f.T.Helper()
	var paths []string
	for _, a := range of {
		entry := f.entryOf(a)
		if entry == "" {
			f.T.Fatalf("%s has no entry", a.name)
		}
		paths = append(paths, filepath.Join(entry, parts[part]))
	}
	for _, path := range slices.Compact(paths) {
		// A session that enters again meanwhile leaves the domain not empty.
		if err := os.RemoveAll(path); !errors.Is(err, unix.ENOTEMPTY) {
			testkit.OK(f.T, err)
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
				f := newParallelFixture(t)
				pair := []process{f.publisher("k"), f.subscriber("k", "fifo", 4)}
				pair[0].expectResult(1, putTexts, "linked")
				pair[1].expectOnly("linked")
				publishers := []process{pair[0]}
				for range 3 {
					publishers = f.surviveDeletion(publishers, pair[1], func() { f.delete(part, pair[span[0]:span[1]]...) })
				}
				together(append(publishers, pair[1]), closeSession)
				f.expectEntries(0)
			})
		}
	}
}

// surviveDeletion deletes something, and checks that old and new peers all still work. It
// returns the publishers and one more, so that the subscriber ends up with a link through
// each entry that it has had.
func (f *fixture) surviveDeletion(publishers []process, sub process, deleteNow func()) []process {
	pub := publishers[0]
	sub.do("begin", recv)
	deleteNow()
	pub.expectResult(1, putTexts, "at-once")
	sub.expectResult("at-once", "finish")

	// Newcomers arrive while the others may be absent, and all then wait.
	newPub := f.publisher("k")
	newSub := f.subscriber("k", "ring", 64)
	publishers = append(publishers, newPub)
	together([]process{sub, newSub}, "begin", recv)
	together(append([]process{sub}, publishers...), awaitUpkeep)
	newPub.expectResult(2, putTexts, "found")
	sub.expectResult("found", "finish")
	newSub.expectResult("found", "finish")

	// Order holds between links of every age.
	var texts []string
	for i := range 4 * len(publishers) {
		texts = append(texts, fmt.Sprint(i))
		publishers[i%len(publishers)].expectResult(2, putTexts, i)
	}
	sub.expectOnly(texts...)
	newSub.expectOnly(texts...)
	newSub.do(closeSession)

	// Either end wakes the other, over each link.
	for _, p := range publishers {
		p.do("begin", putTexts, 0, 1, 2, 3, 4, 5)
		testkit.Eventually(f.T, func() bool { return strings.Fields(sub.ask(counts))[2] == "4" })
		for i := range 6 {
			sub.expectResult(i, recv)
		}
		p.expectResult(1, "finish")
	}

	// Declared means connected, even to a process that is stopped.
	pub.Stop()
	sub.Stop()
	late := f.subscriber("k", "fifo", 4)
	late.expectResult(2, sessionPut, "k", "first")
	pub.Continue()
	pub.expectResult(2, putTexts, "second")
	sub.Continue()
	sub.expectOnly("first", "second")
	late.expectOnly("first", "second")
	late.do(closeSession)
	sub.expectResult(fmt.Sprint(strings.Fields(sub.ask(counts))[0], " 0 0 ", len(publishers)), counts)
	return publishers
}

// The publisher never reads the retraction in the entry that it knew.
func TestRemoveSurvivesDeletion(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string][]string{"one expression": {"a"}, "all of them": {"a", "b"}} {
		for _, looked := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", absence seen: ", looked), func(t *testing.T) {
				f := newParallelFixture(t)
				pub := f.start().do(open)
				sub := f.subscriber("a", "fifo", 4).do(add, "b")
				pub.expectResult(1, sessionPut, "a", "linked")
				sub.expectOnly("linked")
				sub.Stop()
				f.delete("entry", sub)
				if looked {
					pub.do(declarePublisher, "unrelated")
				}
				pub.Stop()
				sub.Continue()
				for _, key := range keys {
					sub.do(remove, key)
				}
				pub.Continue()
				pub.expectResult(0, sessionPut, "a", "removed")
				pub.expectResult(2-len(keys), sessionPut, "b", "kept")
			})
		}
	}
}

func TestRemoveReachesAPublisherThatWasAbsent(t *testing.T) {
	f := newParallelFixture(t)
	pub := f.publisher("k")
	sub := f.subscriber("k", "fifo", 4)
	pub.expectResult(1, putTexts, "linked")
	pub.Stop()
	f.delete("domain", pub)
	sub.do(remove, "k")
	pub.Continue()
	pub.do(awaitUpkeep).expectResult(0, putTexts, "removed")
}

func TestDeathIsSeenAfterDeletion(t *testing.T) {
	f := newParallelFixture(t)
	pub := f.publisher("k")
	sub := f.subscriber("k", "ends", 4)
	pub.expectResult(1, putTexts, "last")
	f.delete("domain", pub)
	together([]process{pub, sub}, awaitUpkeep)
	pub.Kill()
	sub.expectResult("last", recv)
	sub.expectResult(ipc.Died, recv)
	sub.do(closeSession)
	f.expectEntries(0)
}

func TestLinkThatWasWaitingSurvivesDeletion(t *testing.T) {
	f := newParallelFixture(t)
	sub := f.subscriber("k", "fifo", 4)
	sub.Stop()
	f.publisher("k").do(putTexts, "early").do(closeSession)
	f.delete("domain", sub)
	sub.Continue()
	sub.do(awaitUpkeep)
	f.publisher("k").expectResult(1, putTexts, "late")
	sub.expectOnly("early", "late")
}

// Compaction writes a new file, of which peers that found none know nothing.
func TestCompactionDoesNotHideADeletion(t *testing.T) {
	f := newParallelFixture(t)
	pub := f.start().do(open)
	sub := f.subscriber("kept", "fifo", 1).do(declarePublishers, 300)
	sub.Stop()
	f.delete("declarations", sub)
	pub.do(declarePublisher, "kept")
	sub.Send(closePublishers, 300)
	sub.Continue()
	testkit.Must(sub.answer())
	sub.do(awaitUpkeep)
	pub.expectResult(1, putTexts, "found")
}

// reenter COUNT loses its entry again and again. Declaring enters at once.
var reenter = action("reenter", func(s *state, w words) (err error) {
	for i := 0; i < w.int(0) && err == nil; i++ {
		err = errors.Join(os.Rename(s.dir, fmt.Sprint(s.dir, i)), s.sub.Add("extra"), s.sub.Remove("extra"))
	}
	return err
})

func TestManyDeletionsCostLittle(t *testing.T) {
	const times = 100
	f := newParallelFixture(t)
	sub := f.start()
	unopened := sub.ask(usage)
	sub.do(open).do(declareSubscriber, "k", "fifo", 4)
	var before, after int
	testkit.Must(fmt.Sscan(sub.ask(usage), &before))
	testkit.Must(fmt.Sscan(sub.do(reenter, times).ask(usage), &after))
	if after-before > 2*times+2 { // upkeep may have entered once too
		t.Errorf("%d deletions cost %d descriptors", times, after-before)
	}
	sub.do("begin", recv)
	f.publisher("k").expectResult(1, putTexts, "found")
	sub.expectResult("found", "finish")
	sub.do(closeSession).awaitResult(unopened, usage)
}
