package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// warmUp is enough rounds for every queue to wrap and every list to reach its size.
const warmUp = 2000

// steadyRound declares publishers and subscribers, and returns a function that
// uses every way to send and receive between them, without having to wait.
func steadyRound(ctx context.Context, from, to *ipc.Session, publishers int, exclusive bool) func() {
	var (
		pubs    []*ipc.Publisher
		subs    []*ipc.Subscriber
		loans   = make([]ipc.Loan, 4)
		samples = make([]ipc.Sample, 4)
		payload = make([]byte, 3*page)
	)
	for range publishers {
		pubs = append(pubs, testkit.Must(from.DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: 1 << 20, Exclusive: exclusive})))
	}
	// Nobody reads the last two: one overflows, and one is evicted from.
	for _, queue := range []ipc.Queue{ipc.FIFO(8), ipc.Ring(8), ipc.Ring(2), ipc.Ring(1 << 16)} {
		subs = append(subs, testkit.Must(to.DeclareSubscriber("k", ipc.SubscriberConfig{Queue: queue, Exclusive: exclusive})))
	}
	return func() {
		for _, pub := range pubs {
			testkit.Must(pub.Publish(ctx, testkit.Must(pub.Loan(ctx, 64))))
			testkit.Must(pub.TryPublish(testkit.Must(pub.TryLoan(64))))
			testkit.Must(pub.Put(ctx, payload))
			testkit.Must(pub.PublishBatch(ctx, loans[:testkit.Must(pub.LoanBatch(ctx, 100, loans))]))
			testkit.Must(pub.TryLoan(64)).Discard()
			pub.HasSubscribers()
			for _, sub := range subs[:2] {
				testkit.Must(sub.Recv(ctx)).Release()
				testkit.Must(sub.TryRecv()).Release()
				testkit.Must(sub.Recv(ctx)).Release()
				ipc.ReleaseAll(samples[:testkit.Must(sub.RecvBatch(ctx, samples))])
				if _, err := sub.TryRecv(); !errors.Is(err, ipc.ErrEmpty) {
					panic("a sample is left over")
				}
			}
		}
	}
}

func expectNoAllocation(t *testing.T, round func()) {
	t.Helper()
	for range warmUp {
		round()
	}
	// A session's upkeep allocates once a second, so it spoils some spans. An
	// allocation in the rounds would spoil them all.
	var allocations float64
	for range 20 {
		if allocations = testing.AllocsPerRun(1, func() {
			for range 100 {
				round()
			}
		}); allocations == 0 {
			return
		}
	}
	t.Fatalf("100 rounds allocate %v times", allocations)
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	testkit.SkipInCheckMode(t, "samples allocate")
	for publishers, exclusive := range map[int]bool{1: true, 4: false} {
		f := newFixture(t)
		expectNoAllocation(t, steadyRound(f.Ctx, f.Open(), f.Open(), publishers, exclusive))
	}
}

func TestBlockingDoesNotAllocate(t *testing.T) {
	testkit.SkipInCheckMode(t, "samples allocate")
	for name, cfg := range map[string]ipc.PublisherConfig{"full queue": {}, "short pool": {Slots: 1, SlotBytes: 64}} {
		t.Run(name, func(t *testing.T) {
			// On one processor a spin cannot succeed, so both sides really sleep.
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
			f := newFixture(t)
			sub, pub := f.Subscriber("k", ipctest.FIFO(1)), f.Publisher("k", cfg)
			ctx, cancel := context.WithCancel(f.Ctx)
			defer cancel()
			sent := crowd(t, 1, func(int) error {
				if _, err := ipctest.Send(ctx, pub, 1, 1<<40, ipctest.Always(64)); !errors.Is(err, context.Canceled) {
					return err
				}
				return nil
			})
			expectNoAllocation(t, func() { testkit.Must(sub.Recv(f.Ctx)).Release() })
			cancel()
			sent()
		})
	}
}

// activity sums up how much a process has run.
func activity(pid int) (summary string) {
	for _, thread := range testkit.Must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))) {
		status, _ := os.ReadFile(thread) // it may have ended
		for line := range strings.Lines(string(status)) {
			if strings.HasPrefix(line, "State:") || strings.Contains(line, "ctxt_switches") {
				summary += line
			}
		}
	}
	return summary
}

func TestWaitingProcessesComeToRest(t *testing.T) {
	f := newFixture(t)
	sub, full, short := f.remoteSubscriber("idle", "ring", 1), f.remotePublisher("k", 0), f.remotePublisher("k", page)
	f.Put(f.Publisher("idle", ipc.PublisherConfig{}), "x", 1)
	unread := f.Subscriber("k", ipctest.FIFO(2))
	sub.Send("hold", 1, 2)
	full.Send("send", 1, 3, page)
	short.Send("send", 1, 2, page)
	testkit.Eventually(t, func() bool { return unread.Stats().Waiting == 3 })
	all := func() string { return activity(sub.Pid()) + activity(full.Pid()) + activity(short.Pid()) }
	testkit.Eventually(t, func() bool {
		before := all()
		time.Sleep(200 * time.Millisecond) // the span in which no thread may run
		return all() == before && !strings.Contains(before, "running")
	})
}

// forbidSystemCalls makes the calling thread die of SIGSYS on any system call but
// those that Go's scheduler makes. Its futexes are private, and ipc's are not.
func forbidSystemCalls() error {
	const (
		load, jumpIfEqual, jumpIfSet = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JSET
		number, secondArgument       = 0, 24 // in struct seccomp_data
		futexPrivate                 = 128
	)
	allow, kill := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_KILL_PROCESS}
	filter := []unix.SockFilter{{Code: load, K: number}}
	for _, call := range []uint32{
		unix.SYS_RT_SIGRETURN, unix.SYS_SCHED_YIELD, unix.SYS_NANOSLEEP, unix.SYS_CLOCK_GETTIME, unix.SYS_EXIT_GROUP,
		unix.SYS_WRITE, unix.SYS_MMAP, unix.SYS_MADVISE, unix.SYS_PRCTL, // to wake its poller, or make a thread's stack
	} {
		filter = append(filter, unix.SockFilter{Code: jumpIfEqual, K: call, Jf: 1}, allow)
	}
	filter = append(filter,
		unix.SockFilter{Code: jumpIfEqual, K: unix.SYS_FUTEX, Jf: 3},
		unix.SockFilter{Code: load, K: secondArgument},
		unix.SockFilter{Code: jumpIfSet, K: futexPrivate, Jf: 1}, allow, kill)
	if err := errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

const noSeccomp = "cannot filter system calls"

var confined = testkit.Role("confined", func(p *testkit.Parent) error {
	debug.SetGCPercent(-1)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	from := ipctest.Join(p)
	round := steadyRound(ctx, from, ipctest.Join(p), p.Int(1), p.Int(1) == 1)
	for range warmUp {
		round()
	}
	runtime.LockOSThread()
	if err := forbidSystemCalls(); err != nil {
		return errors.Join(errors.New(noSeccomp), err)
	}
	for range warmUp {
		round()
	}
	if p.Args[2] == "control" {
		return from.Close()
	}
	return nil
})

func TestSteadyStateMakesNoSystemCall(t *testing.T) {
	testkit.SkipInCheckMode(t, "samples make system calls")
	if race.Enabled {
		t.Skip("the race detector makes system calls of its own")
	}
	control := newFixture(t).Start(confined, 1, "control")
	status := control.Wait()
	if strings.Contains(control.Stderr(), noSeccomp) {
		t.Skip(control.Stderr())
	}
	testkit.Equal(t, "what ends a child that does make one", status.Signal(), unix.SIGSYS)
	for _, publishers := range []int{1, 4} {
		newFixture(t).Start(confined, publishers, "steady").Finish()
	}
}
