package tensor_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// corrupter subscribes, and then overwrites the read cursor of its own lane.
var corrupter = testkit.Role("corrupter", func(p *testkit.Parent) error {
	const formatNameAt, tailAt = 20, 4096 + 4096 + 128 // as in docs/format.md
	session := ipctest.Join(p)
	sub := testkit.Must(session.DeclareSubscriber(key, ipc.SubscriberConfig{Queue: ipc.Ring(2)}))
	p.Send("declared")
	testkit.Must(sub.Recv(context.Background()))
	memory := testkit.Must(os.OpenFile("/proc/self/mem", os.O_RDWR, 0))
	for line := range strings.Lines(string(testkit.Must(os.ReadFile("/proc/self/maps")))) {
		var start int64
		name := make([]byte, len("samepage/link"))
		if _, err := fmt.Sscanf(line, "%x", &start); err != nil || !strings.Contains(line, " rw-s ") {
			continue
		}
		testkit.Must(memory.ReadAt(name, start+formatNameAt))
		if string(name) == "samepage/link" {
			testkit.Must(memory.WriteAt([]byte{1}, start+tailAt+5))
			p.Send("corrupted")
		}
	}
	p.ReadLine()
	return nil
})

func TestAnIndeterminateEmitSpendsANumber(t *testing.T) {
	testkit.SkipIfEmulated(t, "a program's addresses are not its process's")
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{})
	honest := f.subscriber(ipc.Queue{})
	child := f.Start(corrupter)
	child.Expect("declared")
	indeterminate := 0
	for n := uint64(1); n < 10; n++ {
		if _, err := pub.Emit(f.Ctx, f.loan(pub, small), tensor.EmitOptions{FrameID: n}); err != nil {
			testkit.Is(t, err, ipc.ErrIndeterminate)
			indeterminate++
		}
		testkit.Equal(t, "sequence", f.expectFrame(honest, n).Sequence, n)
		if n == 1 {
			child.Expect("corrupted")
		}
	}
	testkit.Equal(t, "indeterminate emits", indeterminate, 1)
}
