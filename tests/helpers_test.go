package tests

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// sizes returns the length of each message of a stream, given one size or [mixed].
func sizes(size int) func(int) int {
	if size == mixed {
		return ipctest.Sized
	}
	return ipctest.Always(size)
}

// textOf returns a sample's payload, with a final "!" if the sample is redelivered.
func textOf(s ipc.Sample) string {
	if s.Redelivered() {
		return string(s.Payload()) + "!"
	}
	return string(s.Payload())
}

// receiveText waits for a sample, which must have this [textOf], and releases it.
func receiveText(ctx context.Context, sub *ipc.Subscriber, want string) error {
	sample, err := sub.Recv(ctx)
	if err != nil {
		return err
	}
	defer sample.Release()
	if got := textOf(sample); got != want {
		return fmt.Errorf("received %q, want %q", got, want)
	}
	return nil
}

// tryPut is Put without the wait.
func tryPut(pub *ipc.Publisher, text string, opts ...ipc.Option) (int, error) {
	return pub.Put(testkit.Cancelled(), []byte(text), opts...)
}

// releaseWaiting receives and releases every sample that is waiting.
func releaseWaiting(sub *ipc.Subscriber) {
	for {
		sample, err := sub.TryRecv()
		if err != nil {
			return
		}
		sample.Release()
	}
}

// publishUntilUnheard publishes for as long as that reaches one subscriber, and returns how often it did.
func publishUntilUnheard(publish func(n int) (reached int, err error)) int {
	for n := 0; ; n++ {
		if reached := testkit.Must(publish(n)); reached != 1 {
			return n
		}
	}
}

// concurrently runs n goroutines, and returns a function that waits for them and checks their errors.
func concurrently(t *testing.T, n int, work func(id int) error) (wait func()) {
	var group sync.WaitGroup
	errs := make([]error, n)
	for id := range n {
		group.Go(func() { errs[id] = work(id) })
	}
	return func() {
		t.Helper()
		group.Wait()
		testkit.OK(t, errors.Join(errs...))
	}
}

// everyOrder calls run with each permutation of the numbers below n.
func everyOrder(n int, run func(order []int)) {
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	var permute func(int)
	permute = func(at int) {
		if at == n {
			run(order)
		}
		for i := at; i < n; i++ {
			order[at], order[i] = order[i], order[at]
			permute(at + 1)
			order[at], order[i] = order[i], order[at]
		}
	}
	permute(0)
}

// ask sends a child a line, to which it must give this answer.
func ask(child *testkit.Child, line string, answer ...any) {
	child.Send(line)
	child.Expect(answer...)
}

// skipIfChildCannot reads the error, or nil, with which a child reports on a
// set-up step that needs a privilege, and skips the test if the step failed.
func skipIfChildCannot(t *testing.T, child *testkit.Child, step string) {
	t.Helper()
	if answer := child.ReadLine(); answer != fmt.Sprint(nil) {
		t.Skip("the child cannot ", step, ": ", answer)
	}
}

// setLimit sets both values of one of this process's resource limits.
func setLimit(resource int, limit uint64) {
	testkit.Check(unix.Setrlimit(resource, &unix.Rlimit{Cur: limit, Max: limit}))
}
