package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestPubSendsEachLineAtOnce(t *testing.T) {
	d := newTestDomain(t)
	sub := d.subscriber(ipc.FIFO(8))
	pub := d.start("pub", "k", "--lines", "--end")
	for _, step := range [][2]string{{"\n", ""}, {"a\n", "a"}, {"b\nhalf", "b"}, {" done\r\n", "half done"}} {
		testkit.Must(io.WriteString(pub.input, step[0]))
		testkit.Equal(t, "message", d.receive(sub), step[1])
	}
	testkit.OK(t, pub.Process.Signal(syscall.SIGINT))
	pub.finish(1, "interrupted after 4 messages")
	_, err := sub.Recv(testkit.Context(t))
	testkit.Is(t, err, ipc.ErrDisconnected) // not the end that --end would have marked
}

func TestPubIsInterruptedWhileBlocked(t *testing.T) {
	for name, c := range map[string]struct {
		args   []string
		status int
		note   string
	}{
		"full FIFO":   {[]string{"--count", "9"}, 1, "interrupted after 1 message"},
		"rate":        {[]string{"--count", "9", "--rate", "0.001"}, 1, "interrupted after 1 message"},
		"wait":        {[]string{"--wait", "2"}, 1, "interrupted after 0 messages"},
		"without end": {[]string{"--count", "0"}, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			d := newTestDomain(t)
			sub := d.subscriber(ipc.FIFO(1))
			pub := d.start(append([]string{"pub", "k", "m"}, c.args...)...)
			testkit.Eventually(t, func() bool {
				stats := sub.Stats()
				return stats.Publishers == 1 && (stats.Waiting == 1 || name == "wait")
			})
			testkit.OK(t, pub.Process.Signal(syscall.SIGTERM))
			pub.finish(c.status, c.note)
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
	d.start("pub", "k", "--file", file.Name()).finish(0, "")
	sample := testkit.Must(sub.Recv(testkit.Context(t)))
	defer sample.Release()
	testkit.Equal(t, "size", len(sample.Payload()), size)
	testkit.Equal(t, "tail", string(sample.Payload()[size-len(tail):]), tail)
}

func TestPubSendsLongLines(t *testing.T) {
	d := newTestDomain(t)
	sub := d.subscriber(ipc.FIFO(8))
	pub := d.start("pub", "k", "--lines")
	// The first has its CR and its LF in different reads.
	lines := []string{strings.Repeat("a", lineBufferBytes-1), strings.Repeat("bc", 3<<20), "d", strings.Repeat("e", lineBufferBytes)}
	testkit.Must(io.WriteString(pub.input, strings.Join(lines, "\r\n")))
	testkit.OK(t, pub.input.Close())
	pub.finish(0, "")
	for _, line := range lines {
		testkit.Equal(t, "intact", d.receive(sub) == line, true)
	}
	testkit.Equal(t, "messages left", sub.Stats().Waiting, 0)
}

func TestLimitsOnInput(t *testing.T) {
	const limit = 2 * lineBufferBytes
	longest := strings.Repeat("x", limit)
	endless := readerFunc(func(p []byte) (int, error) { clear(p); return len(p), nil })
	for _, tooLong := range []io.Reader{strings.NewReader(longest + "x\n"), endless} {
		lines := lineInput{limit: limit}
		testkit.OK(t, lines.start(io.MultiReader(strings.NewReader(longest+"\r\n"), tooLong)))
		testkit.Equal(t, "length", len(bytes.Join(testkit.Must(lines.next()), nil)), limit)
		if _, err := lines.next(); err == nil || !strings.Contains(err.Error(), "line 2 is longer") {
			t.Errorf("a line past the limit gave %v", err)
		}
	}
	testkit.Equal(t, "length", testkit.Must(readWhole(t.Context(), strings.NewReader(longest), "it", limit)).largest(), limit)
	if _, err := readWhole(t.Context(), endless, "it", limit); err == nil || !strings.Contains(err.Error(), "it is longer") {
		t.Errorf("an endless file gave %v", err)
	}
}

func TestAFailedReadIsNotALine(t *testing.T) {
	fault := errors.New("disk on fire")
	lines := lineInput{limit: 100}
	testkit.OK(t, lines.start(io.MultiReader(strings.NewReader("half a li"), iotest.ErrReader(fault))))
	_, err := lines.next()
	testkit.Is(t, err, fault)
}

func TestPacerNeitherDriftsNorBursts(t *testing.T) {
	start := time.Now()
	now := start
	clock := func() time.Time { return now }
	p := pacer{rate: 30}
	const oversleep = 3 * time.Millisecond
	for range 3001 {
		now = now.Add(p.next(clock) + oversleep)
	}
	testkit.Equal(t, "time for 3000 intervals", now.Sub(start), 100*time.Second+oversleep)

	now = now.Add(time.Minute)
	testkit.Equal(t, "first delay after a stall", p.next(clock), 0)
	testkit.Equal(t, "second delay", p.next(clock), time.Second/30)
}

func TestPubKeepsToItsRate(t *testing.T) {
	d := newTestDomain(t)
	sub := d.subscriber(ipc.FIFO(16))
	start := time.Now()
	d.start("pub", "k", "m", "--count", "11", "--rate", "50").finish(0, "")
	if took := time.Since(start); took < 200*time.Millisecond {
		t.Errorf("ten intervals of 20ms took %v", took)
	}
	testkit.Equal(t, "messages", sub.Stats().Waiting, 11)
}
