package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/creack/pty"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// overflow is a payload that blocks sub until its output is read.
var overflow = strings.Repeat("x", 2<<20)

// block returns once sub is stuck in printing a message.
func (d testDomain) block(sub *shmctlProcess, pub *ipc.Publisher) {
	d.put(pub, overflow)
	testkit.Must(sub.output.Peek(1))
}

func TestSubLosesNoLinesByDefault(t *testing.T) {
	d := newTestDomain(t)
	var in, want strings.Builder
	for i := range 6 * defaultFIFO {
		fmt.Fprintf(&in, "%0*d\n", i%100, i)
		fmt.Fprintf(&want, "k: %0*d\n", i%100, i)
	}
	sub := d.start("sub", "k", "--until-end")
	pub := d.command("pub", "k", "--lines", "--wait", "1", "--end")
	pub.Stdin = strings.NewReader(in.String())
	testkit.OK(t, pub.Start())
	testkit.Equal(t, "all lines came in order", sub.rest() == want.String(), true)
	sub.finish(0, "")
	testkit.OK(t, pub.Wait())
}

func TestSubPrintsAtOnce(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "**")
	d.put(d.publisher("a"), "one")
	testkit.Equal(t, "line", sub.line(), "a: one")
	testkit.Must(d.Delete(t.Context(), "b"))
	testkit.Equal(t, "line", sub.line(), "b (deleted)")
	testkit.OK(t, sub.Process.Signal(syscall.SIGINT))
	sub.finish(0, "")
}

func TestSubPrintsItsQueueWhenInterrupted(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "k", "--raw", "--count", "9")
	pub := d.publisher("k")
	d.block(sub, pub)
	d.put(pub, "a")
	d.put(pub, "b")
	testkit.OK(t, sub.Process.Signal(syscall.SIGTERM))
	testkit.Equal(t, "the rest", strings.TrimLeft(sub.rest(), "x"), "ab")
	sub.finish(1, "interrupted after 3 of 9 messages")
}

func TestSubIsInterruptedWhileItsOutputIsStuck(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "k")
	d.block(sub, d.publisher("k"))
	testkit.OK(t, sub.Process.Signal(syscall.SIGINT))
	sub.finish(1, errOutputStuck.Error())
}

func TestSubStopsQuietlyOnABrokenPipe(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "k")
	d.block(sub, d.publisher("k"))
	testkit.OK(t, sub.pipe.Close())
	sub.finish(0, "")
}

func TestSubReportsLosses(t *testing.T) {
	for count, want := range map[string]string{"1": "", "3": "89"} { // with 1, no sample follows the loss
		t.Run(count, func(t *testing.T) {
			d := newTestDomain(t)
			sub := d.start("sub", "k", "--raw", "--ring", "2", "--count", count)
			pub := d.publisher("k")
			d.block(sub, pub)
			for i := range 10 {
				d.put(pub, fmt.Sprint(i))
			}
			testkit.Equal(t, "the rest", strings.TrimLeft(sub.rest(), "x"), want)
			sub.finish(0, "(8 in all)")
		})
	}
}

func TestSubFailsIfThePublisherDiesBeforeTheEnd(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "k", "--until-end")
	pub := d.start("pub", "k", "--lines", "--wait", "1", "--end")
	testkit.Must(io.WriteString(pub.input, "one\n"))
	testkit.Equal(t, "line", sub.line(), "k: one")
	testkit.OK(t, pub.Process.Kill())
	sub.finish(1, `the publisher of "k" died without marking the end of its stream`)
}

func TestSubWaitsForEveryPublishersEnd(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "*", "--until-end")
	for _, pub := range []*ipc.Publisher{d.publisher("a"), d.publisher("b")} {
		d.put(pub, "last")
		testkit.OK(t, pub.End())
		testkit.Equal(t, "line", sub.line(), pub.Key()+": last")
	}
	sub.finish(0, "")
}

func TestJSONKeepsEveryPayload(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "**", "--json")
	const key = "k/\"\\\x1b"
	pub := d.publisher(key)
	pieces := strings.Split("a|\"|\\|\n|\r|\t|\x00|\a|\x7f|\u0085|é|\u202e|\u2028|\ufffd|😀|\xff|\xe2\x80", "|")
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 300 {
		var payload []byte
		for range random.IntN(8) {
			payload = append(payload, pieces[random.IntN(len(pieces))]...)
		}
		d.put(pub, string(payload), ipc.WithAttachment([]byte{0xff}))
		var got struct {
			Key        string
			Sequence   int
			Payload    *string
			Binary     []byte `json:"payload_base64"`
			Attachment []byte `json:"attachment_base64"`
		}
		line := sub.line()
		testkit.OK(t, json.Unmarshal([]byte(line), &got))
		testkit.Equal(t, "has payload", got.Payload != nil, utf8.Valid(payload))
		if got.Payload != nil {
			got.Binary = []byte(*got.Payload)
		}
		if !bytes.Equal(got.Binary, payload) || got.Key != key || got.Sequence != i+1 || string(got.Attachment) != "\xff" {
			t.Fatalf("%q was printed as %s", payload, line)
		}
	}
}

func TestControlCharactersNeverReachATerminal(t *testing.T) {
	const (
		hostile = "é\x1b[2J\a\r\n\t\x7f\u009b\u202e\u2066"
		asText  = `é\x1b[2J\a\r\n\t\x7f\u009b\u202e\u2066`
		asJSON  = `é\u001b[2J\u0007\r\n\t\u007f\u009b\u202e\u2066`
	)
	for flag, want := range map[string][]string{
		"--fifo=8": {asText + ": " + asText, asText + `: \xff\x9b`},
		"--raw":    {asText, `\xff\x9b`},
		"--json":   {`"key":"` + asJSON, `"encoding":"` + asJSON + `\ufffd`, `"payload":"` + asJSON, `"payload_base64":"/5s="`},
	} {
		t.Run(flag, func(t *testing.T) {
			d := newTestDomain(t)
			sub := d.command("sub", "**", "--until-end", flag)
			terminal := testkit.Must(pty.Start(sub))
			pub := d.publisher(hostile)
			d.put(pub, hostile, ipc.WithEncoding(hostile+"\x9b"))
			d.put(pub, "\xff\x9b")
			testkit.OK(t, pub.Close())
			shown, err := io.ReadAll(terminal)
			testkit.Is(t, err, syscall.EIO) // how a terminal ends
			testkit.OK(t, terminal.Close())
			_ = sub.Wait()
			testkit.Equal(t, "exit status", sub.ProcessState.ExitCode(), 1)

			for _, text := range append(want, `the publisher of "`+asText+`" closed`) {
				if !bytes.Contains(shown, []byte(text)) {
					t.Errorf("%s is not in %q", text, shown)
				}
			}
			testkit.Equal(t, "lines", bytes.Count(shown, []byte("\r\n")), 3)
			if rest := bytes.ReplaceAll(shown, []byte("\r\n"), nil); !utf8.Valid(rest) || bytes.ContainsAny(rest, "\x1b\a\r\n\t\x7f\u009b\u202e\u2066") {
				t.Errorf("the terminal got %q", shown)
			}
		})
	}
}

func TestLogRecordsAreEscaped(t *testing.T) {
	var notes strings.Builder
	root := newRootCommand()
	root.SetErr(&notes)
	newLogger(root).Warn("cut off", "peer", "a\x7fb", "key", "\u202e\x1b")
	testkit.Equal(t, "note", notes.String(), `shmctl: level=WARN msg="cut off" peer=a\x7fb key="\u202e\x1b"`+"\n")
}
