package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/input"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestPubSendsEachLineAtOnce(t *testing.T) {
	d := newTestDomain(t)
	sub := d.subscriber(ipc.FIFO(8))
	pub := d.start("pub", "k", "--lines", "--end")
	for _, step := range []struct{ input, message string }{
		{"\n", ""},
		{"a\n", "a"},
		{"b\nhalf", "b"},
		{" done\r\n", "half done"},
	} {
		testkit.Must(io.WriteString(pub.input, step.input))
		testkit.Equal(t, "message", d.receive(sub), step.message)
	}
	pub.signal(syscall.SIGINT)
	pub.expectExit(exitFailure, "interrupted after 4 messages")
	_, err := sub.Recv(d.Ctx)
	testkit.Is(t, err, ipc.ErrDisconnected) // not the end that --end would have marked
}

func TestPubIsInterruptedWhileBlocked(t *testing.T) {
	for name, c := range map[string]struct {
		args   []string
		status int
		note   string
	}{
		"full FIFO":   {[]string{"--count", "9"}, exitFailure, "interrupted after 1 message"},
		"rate":        {[]string{"--count", "9", "--rate", "0.001"}, exitFailure, "interrupted after 1 message"},
		"wait":        {[]string{"--wait", "2"}, exitFailure, "interrupted after 0 messages"},
		"without end": {[]string{"--count", "0"}, exitSuccess, ""},
	} {
		t.Run(name, func(t *testing.T) {
			d := newTestDomain(t)
			sub := d.subscriber(ipc.FIFO(1))
			pub := d.start(append([]string{"pub", "k", "m"}, c.args...)...)
			testkit.Eventually(t, func() bool {
				stats := sub.Stats()
				return stats.Publishers == 1 && (stats.Waiting == 1 || name == "wait")
			})
			pub.signal(syscall.SIGTERM)
			pub.expectExit(c.status, c.note)
		})
	}
}

func TestPubSendsAFileLargerThanTheDefaultPool(t *testing.T) {
	const size, tail = 257 << 20, "the end"
	d := newTestDomain(t)
	file := testkit.Must(os.Create(filepath.Join(t.TempDir(), "sparse")))
	testkit.Must(file.WriteAt([]byte(tail), size-int64(len(tail))))
	testkit.OK(t, file.Close())
	sub := d.subscriber(ipc.FIFO(1))
	d.start("pub", "k", "--file", file.Name()).expectExit(exitSuccess, "")
	sample := d.Recv(sub)
	testkit.Equal(t, "size", len(sample.Payload()), size)
	testkit.Equal(t, "tail", string(sample.Payload()[size-len(tail):]), tail)
}

func TestPubSendsLongLines(t *testing.T) {
	d := newTestDomain(t)
	sub := d.subscriber(ipc.FIFO(8))
	pub := d.start("pub", "k", "--lines")
	lines := []string{
		strings.Repeat("a", input.LineBufferBytes-1), // its CR and its LF come in different reads
		strings.Repeat("bc", 3<<20),
		"d",
		strings.Repeat("e", input.LineBufferBytes),
	}
	testkit.Must(io.WriteString(pub.input, strings.Join(lines, "\r\n")))
	testkit.OK(t, pub.input.Close())
	pub.expectExit(exitSuccess, "")
	for _, line := range lines {
		testkit.Equal(t, "intact", d.receive(sub) == line, true)
	}
	testkit.Equal(t, "messages left", sub.Stats().Waiting, 0)
}

func TestPubKeepsToItsRate(t *testing.T) {
	d := newTestDomain(t)
	sub := d.subscriber(ipc.FIFO(16))
	start := time.Now()
	d.start("pub", "k", "m", "--count", "11", "--rate", "50").expectExit(exitSuccess, "")
	if took := time.Since(start); took < 200*time.Millisecond {
		t.Errorf("ten intervals of 20ms took %v", took)
	}
	testkit.Equal(t, "messages", sub.Stats().Waiting, 11)
}
