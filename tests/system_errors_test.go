package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// failingCaller receives, publishes or subscribes while one system call fails, and then
// again once it works. It reports whether the first attempt failed, and the second's result.
var failingCaller = testkit.Role("failing-caller", func(p *testkit.Parent) error {
	var (
		session = ipctest.Join(p)
		sub     *ipc.Subscriber
		pub     *ipc.Publisher
	)
	switch p.Args[1] {
	case "receive":
		sub = testkit.Must(session.DeclareSubscriber("k", ipctest.FIFO(8)))
	case "publish":
		pub = testkit.Must(session.DeclarePublisher("k", ipc.PublisherConfig{}))
	}
	attempt := map[string]func() (any, error){
		"subscribe": func() (any, error) {
			return "subscribed", testkit.ErrOf(session.DeclareSubscriber("k", ipctest.FIFO(8)))
		},
		"publish": func() (any, error) { return pub.Put(context.Background(), []byte("a")) },
		"receive": func() (any, error) {
			sample, err := sub.TryRecv()
			return sample.Sequence(), err
		},
	}[p.Args[1]]
	stop, err := failSystemCall(uint32(p.Int(2)), unix.Errno(p.Int(3)))
	p.Send(err)
	if err != nil {
		return nil
	}
	p.Expect("try")
	_, err = attempt()
	p.Send(err != nil && !errors.Is(err, ipc.ErrEmpty))
	stop()
	p.Send(attempt())
	p.ReadLine()
	return nil
})

func TestAFailedCallOnTheWayToALinkIsReportedAndTriedAgain(t *testing.T) {
	testkit.SkipIfEmulated(t, "it has no seccomp")
	for _, c := range []struct {
		doing, call string
		number      int
	}{
		{"receive", "mmap", unix.SYS_MMAP},
		{"receive", "accept", unix.SYS_ACCEPT4},
		{"receive", "recvmsg", unix.SYS_RECVMSG},
		{"receive", "madvise", unix.SYS_MADVISE},
		{"receive", "fcntl", unix.SYS_FCNTL},
		{"publish", "mmap", unix.SYS_MMAP},
		{"publish", "connect", unix.SYS_CONNECT},
		{"publish", "sendmsg", unix.SYS_SENDMSG},
		{"publish", "pread", unix.SYS_PREAD64},
		{"publish", "memfd_create", unix.SYS_MEMFD_CREATE},
		{"subscribe", "mmap", unix.SYS_MMAP},
		{"subscribe", "connect", unix.SYS_CONNECT},
	} {
		for _, errno := range []unix.Errno{unix.EIO, unix.EPERM, unix.EAGAIN} {
			if errno == unix.EAGAIN && c.call != "mmap" || errno == unix.EPERM && c.call == "pread" { // they mean something else there
				continue
			}
			t.Run(fmt.Sprint(c.doing, "/", c.call, "/", unix.ErrnoName(errno)), func(t *testing.T) {
				f := newParallelFixture(t)
				child := f.Start(failingCaller, c.doing, c.number, int(errno))
				skipIfChildCannot(t, child, "filter system calls")
				switch c.doing {
				case "receive":
					f.Put(f.Publisher("k", ipc.PublisherConfig{}), "a", 1)
					ask(child, "try", true)
					child.Expect(1, nil)
				case "publish":
					sub := f.Subscriber("k", ipctest.FIFO(8))
					ask(child, "try", true)
					child.Expect(1, nil)
					f.Expect(sub, "a")
				case "subscribe":
					pub := f.Publisher("k", ipc.PublisherConfig{})
					ask(child, "try", true)
					child.Expect("subscribed", nil)
					f.Put(pub, "a", 1)
				}
			})
		}
	}
}

func TestALiveSubscriberWithoutItsSocketIsNotTakenForGone(t *testing.T) {
	f := newFixture(t)
	child := f.remoteMember("fifo", 8)
	child.Stop()
	sockets := testkit.Must(filepath.Glob(f.Dir + "/*/socket"))
	testkit.OK(t, os.Remove(sockets[0]))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	testkit.Is(t, testkit.ErrOf(tryPut(pub, "refused")), ipc.ErrLimit)
	child.Continue()
	testkit.Eventually(t, func() bool {
		reached, _ := tryPut(pub, "a")
		return reached == 1
	})
	child.receive("a", 0)
}

// oldKernelPublisher declares a fixed pool where the kernel cannot populate it in one call.
var oldKernelPublisher = testkit.Role("old-kernel-publisher", func(p *testkit.Parent) error {
	err := refusePopulateWrite()
	p.Send(err)
	if err != nil {
		return nil
	}
	p.Send(testkit.ErrOf(ipctest.Join(p).DeclarePublisher("k", ipc.PublisherConfig{Slots: 8, SlotBytes: mib})))
	p.ReadLine()
	return nil
})

func TestAFixedPoolIsTouchedOnAnOldKernel(t *testing.T) {
	testkit.SkipIfEmulated(t, "it has no seccomp")
	f := newFixture(t)
	child := f.Start(oldKernelPublisher)
	skipIfChildCannot(t, child, "filter system calls")
	child.Expect("<nil>")
	pool := f.inspect().Publishers[0].Pool
	testkit.Equal(t, "all slots are resident", pool.Resident >= 8*mib, true)
}
