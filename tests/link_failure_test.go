package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// failCall has one system call fail in every thread until stop is called. A seccomp
// filter cannot be removed, so it asks a goroutine what to do each time.
func failCall(number uint32, errno unix.Errno, onlyShared bool) (stop func(), err error) {
	const (
		load, jumpIfEqual, jumpIfSet = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JSET
		fourthArgument               = 40 // in struct seccomp_data
	)
	mask := ^uint32(0)
	if onlyShared {
		mask = unix.MAP_SHARED
	}
	filter := []unix.SockFilter{
		{Code: load, K: 0},
		{Code: jumpIfEqual, K: number, Jf: 3},
		{Code: load, K: fourthArgument},
		{Code: jumpIfSet, K: mask, Jf: map[bool]uint8{true: 1}[onlyShared]},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return nil, err
	}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	listener, _, failure := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if failure != 0 {
		return nil, failure
	}
	stopped := make(chan struct{})
	go func() {
		for {
			var request [10]uint64 // struct seccomp_notif
			if _, _, failure := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&request))); failure != 0 {
				continue
			}
			response := struct {
				id, value uint64
				error     int32
				flags     uint32
			}{id: request[0], error: -int32(errno)}
			select {
			case <-stopped:
				response.error, response.flags = 0, unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
			default:
			}
			_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&response)))
		}
	}()
	return func() { close(stopped) }, nil
}

// hindered has one end of a link, and a system call that fails until it is told.
var hindered = testkit.Role("hindered", func(p *testkit.Parent) error {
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
	stop, err := failCall(uint32(p.Int(2)), unix.Errno(p.Int(3)), p.Int(2) == unix.SYS_MMAP)
	if p.Send(err); err != nil {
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
		{"receive", "mmap", unix.SYS_MMAP}, {"receive", "accept", unix.SYS_ACCEPT4}, {"receive", "recvmsg", unix.SYS_RECVMSG},
		{"receive", "madvise", unix.SYS_MADVISE}, {"receive", "fcntl", unix.SYS_FCNTL},
		{"publish", "mmap", unix.SYS_MMAP}, {"publish", "connect", unix.SYS_CONNECT}, {"publish", "sendmsg", unix.SYS_SENDMSG},
		{"publish", "pread", unix.SYS_PREAD64}, {"publish", "memfd_create", unix.SYS_MEMFD_CREATE},
		{"subscribe", "mmap", unix.SYS_MMAP}, {"subscribe", "connect", unix.SYS_CONNECT},
	} {
		for _, errno := range []unix.Errno{unix.EIO, unix.EPERM, unix.EAGAIN} {
			if errno == unix.EAGAIN && c.call != "mmap" || errno == unix.EPERM && c.call == "pread" { // they mean something else there
				continue
			}
			t.Run(fmt.Sprint(c.doing, "/", c.call, "/", unix.ErrnoName(errno)), func(t *testing.T) {
				f := newParallelFixture(t)
				child := f.Start(hindered, c.doing, c.number, int(errno))
				if answer := child.ReadLine(); answer != "<nil>" {
					t.Skip(noSeccomp, ": ", answer)
				}
				switch c.doing {
				case "receive":
					f.Put(f.Publisher("k", ipc.PublisherConfig{}), "a", 1)
					converse(child, "try", "true")
					child.Expect(1, nil)
				case "publish":
					sub := f.Subscriber("k", ipctest.FIFO(8))
					converse(child, "try", "true")
					child.Expect(1, nil)
					f.Expect(sub, "a")
				case "subscribe":
					pub := f.Publisher("k", ipc.PublisherConfig{})
					converse(child, "try", "true")
					child.Expect("subscribed", nil)
					f.Put(pub, "a", 1)
				}
			})
		}
	}
}

func TestALiveSubscriberWithoutItsSocketIsNotTakenForGone(t *testing.T) {
	f := newFixture(t)
	child := f.member()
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
	converse(child, "do", "a")
}

func TestAStreamIsNotOverBeforeItsPublishersHaveCome(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipc.SubscriberConfig{Publishers: 3})
	remaining := func() int {
		_, err := sub.Recv(f.Ctx)
		end, isEnd := errors.AsType[*ipc.EndError](err)
		testkit.Equal(t, fmt.Sprint("whether ", err, " is an end"), isEnd, true)
		testkit.Equal(t, "whether it ends the stream", end.Unwrap() != nil, end.Remaining == 0)
		return end.Remaining
	}
	testkit.OK(t, f.Publisher("k", ipc.PublisherConfig{}).End())
	testkit.Equal(t, "remaining", remaining(), 2)
	testkit.OK(t, f.Publisher("k", ipc.PublisherConfig{}).Close())
	testkit.Equal(t, "remaining", remaining(), 1)
	third, extra := f.Publisher("k", ipc.PublisherConfig{}), f.Publisher("k", ipc.PublisherConfig{})
	testkit.OK(t, third.End())
	testkit.Equal(t, "remaining", remaining(), 1)
	testkit.OK(t, extra.End())
	testkit.Equal(t, "remaining", remaining(), 0)
	testkit.Is(t, testkit.ErrOf(f.Open().DeclareSubscriber("k", ipc.SubscriberConfig{Publishers: -1})), ipc.ErrInvalid)
}

// cramped has too little address space for a large link, and two subscribers.
var cramped = testkit.Role("cramped", func(p *testkit.Parent) error {
	session := ipctest.Join(p)
	large, small := testkit.Must(session.DeclareSubscriber("large", ipctest.FIFO(ipc.MaxCapacity))), testkit.Must(session.DeclareSubscriber("small", ipctest.FIFO(8)))
	leaveAddressSpace(512 << 20)
	p.Send("declared")
	p.Expect("receive")
	p.Send(errors.Is(testkit.ErrOf(large.TryRecv()), ipc.ErrLimit), testkit.ErrOf(small.TryRecv()))
	_ = large.Close() // it reports the link too
	p.ReadLine()
	return nil
})

func TestALinkThatCannotBeMappedHoldsUpOnlyItsOwnSubscriber(t *testing.T) {
	needAddressLimit(t)
	f := newFixture(t)
	child := f.Start(cramped)
	child.Expect("declared")
	large := f.Publisher("large", ipc.PublisherConfig{PoolBytes: 1 << 30})
	f.Put(large, "a", 1)
	f.Put(f.Publisher("small", ipc.PublisherConfig{}), "b", 1)
	converse(child, "receive", "true <nil>")
	testkit.OK(t, large.Flush(f.Ctx)) // the link goes with its subscriber
}
