package main

import (
	"bufio"
	"io"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestTopOnATerminal(t *testing.T) {
	for noColor, wantRed := range map[string]bool{"": true, "yes": false} {
		t.Run("NO_COLOR="+noColor, func(t *testing.T) {
			d := newTestDomain(t)
			d.subscriber(ipc.Ring(2))
			pub := d.matchedPublisher("k")
			d.Put(pub, "one", 1)
			d.Put(pub, "two", 1)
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
