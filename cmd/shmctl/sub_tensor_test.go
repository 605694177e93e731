package main

import (
	"encoding/json"
	"regexp"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

func TestSubDescribesTensors(t *testing.T) {
	d, ctx := newTestDomain(t), testkit.Context(t)
	text, object := d.start("sub", "cam", "--count", "2"), d.start("sub", "cam", "--count", "2", "--json")
	pub := testkit.Must(tensor.DeclarePublisher(d.Session, "cam", tensor.PublisherConfig{SlotBytes: 64, Clock: "p\x1btp"}))
	testkit.OK(t, pub.WaitSubscribers(ctx, 2))
	loan := testkit.Must(pub.Loan(tensor.Layout{DType: tensor.Int16, Shape: []int64{2, 3}, Strides: []int64{16, 2}}))
	testkit.Must(pub.EmitCaptured(ctx, loan, 5, tensor.EmitOptions{FrameID: 6, TraceID: [16]byte{15: 7}, Flags: tensor.FlagDegraded}))
	testkit.Must(d.Put(ctx, "cam", []byte("no header"), ipc.WithEncoding(tensor.Encoding)))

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
		if line := c.from.line(); !regexp.MustCompile(c.want).MatchString(line) || c.from == object && !json.Valid([]byte(line)) {
			t.Errorf("got %s, want %s", line, c.want)
		}
	}
	text.finish(0, "")
	object.finish(0, "")
}

func TestSubHasADeviceTensorsMetadataAndNoElements(t *testing.T) {
	d, ctx := newTestDomain(t), testkit.Context(t)
	text, raw := d.start("sub", "cam", "--count", "1"), d.start("sub", "cam", "--raw")
	pub := testkit.Must(d.DeclarePublisher("cam", ipc.PublisherConfig{}))
	testkit.OK(t, pub.WaitSubscribers(ctx, 2))
	testkit.Must(pub.Put(ctx, nil, ipctest.AsDeviceTensor()...))
	testkit.Equal(t, "line", text.line(), "cam: uint8[64] bytes=64 memory=device sequence=1")
	text.finish(0, "")
	raw.finish(1, "only a CUDA program on this machine can read them; publish a copy in Host or Pinned memory")
}
