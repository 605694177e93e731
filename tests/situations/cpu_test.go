package situations

import (
	"os"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// echo COUNT answers each sample, and call COUNT waits for each answer.
var (
	echo = action("echo", func(s *state, w words) error {
		for range w.int(0) {
			testkit.Must(s.sub.Recv(ctx)).Release()
			testkit.Must(s.pub.Put(ctx, nil))
		}
		return nil
	})
	call = action("call", func(s *state, w words) error {
		for range w.int(0) {
			testkit.Must(s.pub.Put(ctx, nil))
			testkit.Must(s.sub.Recv(ctx)).Release()
		}
		return nil
	})
	// switches returns how often the process has left its CPU by choice.
	switches = define("switches", func(*state, words) (any, error) {
		var used unix.Rusage
		err := unix.Getrusage(unix.RUSAGE_SELF, &used)
		return used.Nvcsw, err
	})
)

func firstCPU() string {
	return strings.FieldsFunc(testkit.ProcStatus(os.Getpid(), "Cpus_allowed_list"), unicode.IsPunct)[0]
}

func TestOneProcessor(t *testing.T) {
	t.Parallel()
	const count = 300
	single, pinned := []string{"GOMAXPROCS=1"}, []string{"taskset", "--cpu-list", firstCPU()}
	for name, options := range map[string]testkit.Options{
		"GOMAXPROCS=1":          {Env: single},
		"one CPU":               {Env: single, Under: pinned},
		"one CPU, GOMAXPROCS=4": {Env: []string{"GOMAXPROCS=4"}, Under: pinned},
	} {
		t.Run(name, func(t *testing.T) {
			f := newParallelFixture(t)
			f.options = options
			caller := f.subscriber("answer", "fifo", 1).do(declarePublisher, "call")
			echoer := f.subscriber("call", "fifo", 1).do(declarePublisher, "answer")
			before := caller.number(switches) + echoer.number(switches)
			echoer.do("begin", echo, count)
			caller.do(call, count)
			echoer.do("finish")
			// A waiter that spun until the kernel took its CPU would never give it up.
			gaveWay := caller.number(switches) + echoer.number(switches) - before
			if options.Under != nil && gaveWay < count/2 {
				t.Errorf("the two gave way only %d times in %d round trips", gaveWay, count)
			}

			both := f.subscriber("own", "fifo", 1).do(declarePublisher, "own")
			both.do("begin", send, 1, count, 100).do(consume, 1, count, 100)
			both.expectResult(count, "finish")
		})
	}
}
