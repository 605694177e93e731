package main

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/creack/pty"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

func TestSubJSONKeepsEveryPayload(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "**", "--json")
	const key = "k/\"\\\x1b"
	pub := d.matchedPublisher(key)
	pieces := strings.Split("a|\"|\\|\n|\r|\t|\x00|\a|\x7f|\u0085|é|\u202e|\u2028|\ufffd|😀|\xff|\xe2\x80", "|")
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 300 {
		var payload []byte
		for range random.IntN(8) {
			payload = append(payload, pieces[random.IntN(len(pieces))]...)
		}
		d.Put(pub, string(payload), 1, ipc.WithAttachment([]byte{0xff}))
		var got struct {
			Key        string
			Sequence   int
			Payload    *string
			Binary     []byte `json:"payload_base64"`
			Attachment []byte `json:"attachment_base64"`
		}
		line := sub.readLine()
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

func TestSubSendsNoControlCharacterToATerminal(t *testing.T) {
	const (
		controls = "é\x1b[2J\a\r\n\t\x7f\u009b\u202e\u2066"
		asText   = `é\x1b[2J\a\r\n\t\x7f\u009b\u202e\u2066`
		asJSON   = `é\u001b[2J\u0007\r\n\t\u007f\u009b\u202e\u2066`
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
			pub := d.matchedPublisher(controls)
			d.Put(pub, controls, 1, ipc.WithEncoding(controls+"\x9b"))
			d.Put(pub, "\xff\x9b", 1)
			testkit.OK(t, pub.Close())
			shown, err := io.ReadAll(terminal)
			testkit.Is(t, err, syscall.EIO) // how a terminal ends
			testkit.OK(t, terminal.Close())
			_ = sub.Wait()
			testkit.Equal(t, "exit status", sub.ProcessState.ExitCode(), exitFailure)

			for _, text := range append(want, `the publisher of "`+asText+`" closed`) {
				if !bytes.Contains(shown, []byte(text)) {
					t.Errorf("%s is not in %q", text, shown)
				}
			}
			testkit.Equal(t, "lines", bytes.Count(shown, []byte("\r\n")), 3)
			rest := bytes.ReplaceAll(shown, []byte("\r\n"), nil)
			if !utf8.Valid(rest) || bytes.ContainsAny(rest, "\x1b\a\r\n\t\x7f\u009b\u202e\u2066") {
				t.Errorf("the terminal got %q", shown)
			}
		})
	}
}

func TestSubDescribesTensors(t *testing.T) {
	d := newTestDomain(t)
	session := d.Open()
	text := d.start("sub", "cam", "--count", "2")
	object := d.start("sub", "cam", "--count", "2", "--json")
	pub := testkit.Must(tensor.DeclarePublisher(session, "cam", tensor.PublisherConfig{SlotBytes: 64, Clock: "p\x1btp"}))
	testkit.OK(t, pub.WaitSubscribers(d.Ctx, 2))
	loan := testkit.Must(pub.Loan(tensor.Layout{DType: tensor.Int16, Shape: []int64{2, 3}, Strides: []int64{16, 2}}))
	testkit.Must(pub.EmitCaptured(d.Ctx, loan, 5, tensor.EmitOptions{FrameID: 6, TraceID: [16]byte{15: 7}, Flags: tensor.FlagDegraded}))
	testkit.Must(session.Put(d.Ctx, "cam", []byte("no header"), ipc.WithEncoding(tensor.Encoding)))

	for _, c := range []struct {
		from *shmctlProcess
		want string
	}{
		{text, `^cam: int16\[2 3] strides \[16 2] bytes=22 memory=host sequence=1 published=\S+Z capture=5 clock=p\\x1btp frame=6 trace=0{31}7 flags=degraded$`},
		{text, `^cam: \(.*unreadable tensor.*\)$`},
		{object, `"missed":0,"tensor":{"dtype":"int16","shape":\[2,3],"strides":\[16,2],"bytes":22,"memory":"host","sequence":1,"flags":2,` +
			`"published":"[^"]+Z","capture":"5","clock":"p\\u001btp","frame":"6","trace":"0{31}7"}}$`},
		{object, `"missed":0,"error":".*unreadable tensor.*"}$`},
	} {
		line := c.from.readLine()
		if !regexp.MustCompile(c.want).MatchString(line) {
			t.Errorf("got %s, want %s", line, c.want)
		}
		if c.from == object && !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	text.expectExit(exitSuccess, "")
	object.expectExit(exitSuccess, "")
}

func TestSubHasADeviceTensorsMetadataAndNoElements(t *testing.T) {
	d := newTestDomain(t)
	text := d.start("sub", "cam", "--count", "1")
	raw := d.start("sub", "cam", "--raw")
	pub := d.Publisher("cam", ipc.PublisherConfig{})
	testkit.OK(t, pub.WaitSubscribers(d.Ctx, 2))
	testkit.Must(pub.Put(d.Ctx, nil, ipctest.AsDeviceTensor()...))
	testkit.Equal(t, "line", text.readLine(), "cam: uint8[64] bytes=64 memory=device sequence=1")
	text.expectExit(exitSuccess, "")
	raw.expectExit(exitFailure, "only a CUDA program on this machine can read them; publish a copy in Host or Pinned memory")
}
