package tests

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// shortOfDescriptors runs two sessions' lives with descriptors short from one
// step on. A step may then fail with ErrLimit, and must succeed once they are back.
func shortOfDescriptors(dir string, from, spare int) error {
	var (
		ctx    = context.Background()
		a, b   *ipc.Session
		pub    *ipc.Publisher
		sub    *ipc.Subscriber
		relief = func() {}
	)
	for i, step := range []func() error{
		func() (err error) { a, err = ipc.Open(ipc.Config{Dir: dir}); return err },
		func() (err error) { b, err = ipc.Open(ipc.Config{Dir: dir}); return err },
		func() (err error) { pub, err = a.DeclarePublisher("k", ipc.PublisherConfig{}); return err },
		func() (err error) { sub, err = b.DeclareSubscriber("k", ipctest.FIFO(4)); return err },
		func() error {
			reached, err := ipctest.Send(ctx, pub, 1, 1, ipctest.Sized)
			if err == nil && reached != 1 {
				return fmt.Errorf("reached %d subscribers", reached)
			}
			return err
		},
		func() error {
			s, err := sub.TryRecv()
			if err != nil {
				return err
			}
			defer s.Release()
			return ipctest.Intact(s, ipctest.Sized)
		},
		func() error { return sub.Close() },
		func() error { return testkit.ErrOf(ipctest.Send(testkit.Cancelled(), pub, 2, 10, ipctest.Sized)) },
		func() error { return a.Close() },
		func() error { return b.Close() },
	} {
		if i == from {
			relief = testkit.UseUpDescriptors(spare)
		}
		err := step()
		if errors.Is(err, ipc.ErrLimit) {
			relief()
			err = step()
		}
		if err != nil {
			return fmt.Errorf("step %d, with %d descriptors from step %d: %w", i, spare, from, err)
		}
	}
	relief()
	return nil
}

var starved = testkit.Role("starved", func(p *testkit.Parent) error {
	testkit.Check(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: 64}))
	before := testkit.Count()
	for from := range 10 {
		for spare := range 9 {
			testkit.Check(shortOfDescriptors(p.Args[0], from, spare))
			if now := testkit.Count(); now.Descriptors != before.Descriptors || now.Mappings != before.Mappings {
				return fmt.Errorf("with %d descriptors from step %d, %+v became %+v", spare, from, before, now)
			}
		}
	}
	return nil
})

func TestRunningOutOfDescriptorsLosesNothing(t *testing.T) {
	f := newFixture(t)
	f.Start(starved).Finish()
	f.Open() // sweeps what could not be deleted at the time
	f.expectEntries(1)
}
