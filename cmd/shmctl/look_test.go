package main

import (
	"bufio"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

func TestEveryHelpHasAnExample(t *testing.T) {
	for _, cmd := range newRootCommand().Commands() {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
	}
}

func TestKernelReleases(t *testing.T) {
	for release, problems := range map[string]int{"4.19.0": 1, "5.9.16": 1, "5.10.216-tegra": 0, "6.1": 0} {
		var d diagnosis
		d.checkRelease(release)
		testkit.Equal(t, release, d.Problems, problems)
	}
}

func TestDoctorNamesEachUnlinkedRingOnce(t *testing.T) {
	viewer := inspect.UnlinkedRing{Subscriber: 1, Who: "the viewer", Cause: "it is stopped"}
	logger := inspect.UnlinkedRing{Subscriber: 2, Who: "the logger", Cause: "it is at a limit"}
	look := &inspect.Snapshot{Publishers: make([]inspect.Publisher, 2)}
	look.Publishers[0].Unlinked = []inspect.UnlinkedRing{viewer}
	look.Publishers[1].Unlinked = []inspect.UnlinkedRing{viewer, logger}
	var d diagnosis
	d.checkDomain(look, look, look)
	var messages []string
	for _, f := range d.Findings {
		if f.Check == "unlinked" && f.Level == problem {
			messages = append(messages, f.Message)
		}
	}
	testkit.Equal(t, "findings", strings.Join(messages, "\n"),
		"the viewer has no link from 2 publishers, and misses all that they send: it is stopped\n"+
			"the logger has no link from 1 publisher, and misses all that they send: it is at a limit")
}

func TestDoctorWeighsTwoLooks(t *testing.T) {
	type publisher = inspect.Publisher
	type subscriber = inspect.Subscriber
	for want, change := range map[string]func(p *publisher, s *subscriber, look int){
		"ok domain":       func(p *publisher, _ *subscriber, look int) { p.AwaitingMemory = look },
		"problem blocked": func(p *publisher, _ *subscriber, _ int) { p.AwaitingMemory = 1 },
		"note blocked":    func(p *publisher, _ *subscriber, look int) { p.AwaitingMemory, p.Published = 1, uint64(look) },
		"note hoarding":   func(_ *publisher, s *subscriber, look int) { s.Hoarding, s.Received = true, uint64(look) },
		"note slow":       func(_ *publisher, s *subscriber, look int) { s.Missed = uint64(look) },
		"problem cut off": func(p *publisher, _ *subscriber, _ int) { p.Links = []inspect.Link{{State: inspect.CutOff}} },
		"problem hoarding": func(p *publisher, _ *subscriber, _ int) {
			p.Pool.Budget, p.Links = 100, []inspect.Link{{State: inspect.Closed, Held: 3, HeldBytes: 60}}
		},
		"note type mismatch": func(_ *publisher, s *subscriber, _ int) { s.ExpectedEncoding = "text/plain" },
	} {
		var looks [2]*inspect.Snapshot
		for look := range looks {
			e := inspect.Endpoint{Reported: time.Now()}
			p, s := publisher{Endpoint: e, Key: "k"}, subscriber{Endpoint: e, Keys: []string{"k"}}
			change(&p, &s, look)
			looks[look] = &inspect.Snapshot{Publishers: []publisher{p}, Subscribers: []subscriber{s}}
		}
		var d diagnosis
		d.checkDomain(looks[0], looks[1], looks[1])
		testkit.Equal(t, want+": findings", len(d.Findings), 1)
		testkit.Equal(t, "finding", string(d.Findings[0].Level)+" "+d.Findings[0].Check, want)
	}
}

func TestMetricsAreServedOnLoopback(t *testing.T) {
	d := newTestDomain(t)
	pub := testkit.Must(d.DeclarePublisher("k", ipc.PublisherConfig{}))
	server := d.command("metrics", "--listen", ":0", "--timeout", "1m")
	notes := bufio.NewReader(testkit.Must(server.StderrPipe()))
	testkit.OK(t, server.Start())
	note := testkit.Must(notes.ReadString('\n'))
	url := regexp.MustCompile(`http://127\.0\.0\.1:\d+/metrics`).FindString(note)
	if url == "" {
		t.Fatalf("not on loopback: %s", note)
	}
	for _, want := range []string{"5", "10"} {
		testkit.Must(pub.Put(t.Context(), []byte("hello")))
		response := testkit.Must(http.Get(url))
		body := testkit.Must(io.ReadAll(response.Body))
		testkit.OK(t, response.Body.Close())
		if !regexp.MustCompile(`samepage_publisher_bytes_total\{.*\} ` + want + "\n").Match(body) {
			t.Fatalf("want %s bytes published:\n%s", want, body)
		}
	}
	testkit.OK(t, server.Process.Signal(syscall.SIGTERM))
	testkit.OK(t, server.Wait())
}

func TestTopOnATerminal(t *testing.T) {
	for noColor, wantRed := range map[string]bool{"": true, "yes": false} {
		t.Run("NO_COLOR="+noColor, func(t *testing.T) {
			d := newTestDomain(t)
			d.subscriber(ipc.Ring(2))
			pub := d.publisher("k")
			d.put(pub, "one")
			d.put(pub, "two")
			top := d.command("top", "--timeout", "1m")
			top.Env = append(top.Environ(), "TERM=xterm", "TMUX=", "NO_COLOR="+noColor)
			terminal := testkit.Must(pty.StartWithSize(top, &pty.Winsize{Cols: 80, Rows: 24}))
			screen := bufio.NewReader(terminal)
			var shown string
			for !strings.Contains(shown, "q quit") {
				shown += string(testkit.Must(screen.ReadByte()))
			}
			testkit.Equal(t, "marked", strings.Contains(shown, "!sub"), true)
			testkit.Equal(t, "red", regexp.MustCompile(`\x1b\[[\d;]*31[;m]`).MatchString(shown), wantRed)
			testkit.Must(terminal.WriteString("q"))
			_, err := io.ReadAll(screen)
			testkit.Is(t, err, syscall.EIO) // how a terminal ends
			testkit.OK(t, top.Wait())
			testkit.OK(t, terminal.Close())
		})
	}
}

// busyTop has seen, two seconds apart, 40 publishers of which the ith sends i samples a second.
func busyTop() *topModel {
	m := &topModel{}
	for seconds := 0; seconds <= 2; seconds += 2 {
		s := &inspect.Snapshot{}
		for i := range 40 {
			p := inspect.Publisher{Key: strings.Repeat("界\x1b/", i) + "end"}
			p.ID, p.Name, p.PID = inspect.ID(i+1), strings.Repeat("n", i)+"!", 4194304
			p.Reported, p.Published, p.PublishedBytes = time.Unix(int64(seconds), 0), uint64(i*seconds), uint64(1e6*i*seconds)
			s.Publishers = append(s.Publishers, p)
		}
		s.Publishers[7].AwaitingMemory = 1
		m.Update(looked{snapshot: s})
	}
	m.Update(tea.WindowSizeMsg{Width: 80, Height: 24})
	return m
}

func TestTopSortsAndFilters(t *testing.T) {
	m := busyTop()
	for _, step := range []struct {
		keys, firstRow string
		rows           int
	}{
		{"", `^!pub .* 7 +7M .* blocked`, 40},
		{"sss", `^ pub .*end +39 +39M .* ok`, 40},
		{"r", `^ pub +! +4194304 end +0 +0 `, 40},
		{"/BLOCK", `^!pub`, 1},
		{"q", `^$`, 0},
	} {
		for _, key := range step.keys {
			m.Update(tea.KeyPressMsg{Code: key, Text: string(key)})
		}
		row := strings.Split(ansi.Strip(m.View().Content), "\n")[topHeaderLines]
		if !regexp.MustCompile(step.firstRow).MatchString(row) || len(m.shown) != step.rows {
			t.Fatalf("after %q there are %d rows, from %q", step.keys, len(m.shown), row)
		}
	}
}

func TestTopFitsItsTerminal(t *testing.T) {
	m := busyTop()
	for _, size := range []tea.WindowSizeMsg{{Width: 80, Height: 24}, {Width: 200, Height: 60}, {Width: 30, Height: 8}, {Width: 1, Height: 1}} {
		m.Update(size)
		for _, key := range []rune{tea.KeyHome, tea.KeyPgDown, tea.KeyEnd} {
			m.Update(tea.KeyPressMsg{Code: key})
			lines := strings.Split(m.View().Content, "\n")
			testkit.Equal(t, "lines", len(lines), size.Height)
			for _, line := range lines {
				if ansi.StringWidth(line) > size.Width {
					t.Fatalf("wider than %d: %q", size.Width, line)
				}
			}
		}
		testkit.Equal(t, "cursor", m.cursor, 39)
	}
}
