package doctor

import (
	"strings"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

func TestOldKernelsAreAProblem(t *testing.T) {
	for release, problems := range map[string]int{"4.19.0": 1, "5.9.16": 1, "5.10.216-tegra": 0, "6.1": 0} {
		var d Diagnosis
		d.checkKernelRelease(release)
		testkit.Equal(t, release, d.Problems, problems)
	}
}

func TestEachUnlinkedRingIsNamedOnce(t *testing.T) {
	viewer := inspect.UnlinkedRing{Subscriber: 1, Who: "the viewer", Cause: "it is stopped"}
	logger := inspect.UnlinkedRing{Subscriber: 2, Who: "the logger", Cause: "it is at a limit"}
	snapshot := &inspect.Snapshot{Publishers: make([]inspect.Publisher, 2)}
	snapshot.Publishers[0].Unlinked = []inspect.UnlinkedRing{viewer}
	snapshot.Publishers[1].Unlinked = []inspect.UnlinkedRing{viewer, logger}
	var d Diagnosis
	d.checkDomain(snapshot, snapshot, snapshot)
	var messages []string
	for _, f := range d.Findings {
		if f.Check == "unlinked" && f.Level == Problem {
			messages = append(messages, f.Message)
		}
	}
	testkit.Equal(t, "findings", strings.Join(messages, "\n"),
		"the viewer has no link from 2 publishers, and misses all that they send: it is stopped\n"+
			"the logger has no link from 1 publisher, and misses all that they send: it is at a limit")
}

func TestLevelsDependOnBothSnapshots(t *testing.T) {
	// A setUp changes a healthy publisher and its subscriber, in snapshot 0 and then in snapshot 1.
	type setUp func(p *inspect.Publisher, s *inspect.Subscriber, snapshot int)
	for _, c := range []struct {
		name  string
		level Level
		check string
		setUp setUp
	}{
		{"blocked in one snapshot", OK, "domain", func(p *inspect.Publisher, _ *inspect.Subscriber, snapshot int) {
			p.AwaitingMemory = snapshot
		}},
		{"blocked in both", Problem, "blocked", func(p *inspect.Publisher, _ *inspect.Subscriber, _ int) {
			p.AwaitingMemory = 1
		}},
		{"blocked but publishing", Note, "blocked", func(p *inspect.Publisher, _ *inspect.Subscriber, snapshot int) {
			p.AwaitingMemory = 1
			p.Published = uint64(snapshot)
		}},
		{"hoarding but receiving", Note, "hoarding", func(_ *inspect.Publisher, s *inspect.Subscriber, snapshot int) {
			s.Hoarding = true
			s.Received = uint64(snapshot)
		}},
		{"missing samples", Note, "slow", func(_ *inspect.Publisher, s *inspect.Subscriber, snapshot int) {
			s.Missed = uint64(snapshot)
		}},
		{"corrupted link", Problem, "cut off", func(p *inspect.Publisher, _ *inspect.Subscriber, _ int) {
			p.Links = []inspect.Link{{State: inspect.CutOff}}
		}},
		{"closed and still holding", Problem, "hoarding", func(p *inspect.Publisher, _ *inspect.Subscriber, _ int) {
			p.Pool.Budget = 100
			p.Links = []inspect.Link{{State: inspect.Closed, Held: 3, HeldBytes: 60}}
		}},
		{"no declared encoding", Note, "type mismatch", func(_ *inspect.Publisher, s *inspect.Subscriber, _ int) {
			s.ExpectedEncoding = "text/plain"
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var snapshots [2]*inspect.Snapshot
			for i := range snapshots {
				responding := inspect.Endpoint{Reported: time.Now()}
				p := inspect.Publisher{Endpoint: responding, Key: "k"}
				s := inspect.Subscriber{Endpoint: responding, Keys: []string{"k"}}
				c.setUp(&p, &s, i)
				snapshots[i] = &inspect.Snapshot{Publishers: []inspect.Publisher{p}, Subscribers: []inspect.Subscriber{s}}
			}
			var d Diagnosis
			d.checkDomain(snapshots[0], snapshots[1], snapshots[1])
			testkit.Equal(t, "findings", len(d.Findings), 1)
			testkit.Equal(t, "level", d.Findings[0].Level, c.level)
			testkit.Equal(t, "check", d.Findings[0].Check, c.check)
		})
	}
}
