//go:build faults

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/internal/testkit/oracle"
	"github.com/samepage-ipc/samepage/ipc"
)

// victim is the child that runs a script. Its methods end it when they fail.
type victim struct {
	parent    *testkit.Parent
	dir       string
	journal   *oracle.Journal
	writer    *oracle.Writer
	session   *ipc.Session
	readers   []*oracle.Reader
	injection injection

	mu      sync.Mutex
	reached map[string]int // nil until the script has armed it
	hooks   map[string]func()
}

// runVictim runs a script, checks for leaks, and reports the points that it reached.
func runVictim(p *testkit.Parent) error {
	v := &victim{
		parent:    p,
		dir:       p.Args[0],
		journal:   must(oracle.Open(p.Args[1])),
		injection: injection{p.Args[3], p.Int(4), syscall.Signal(p.Int(5))},
		hooks:     map[string]func(){},
	}
	v.writer = v.journal.Writer(victimID)
	before := testkit.Count()
	fault.Handle(v.visit)
	scenarios[p.Args[2]].script(v)
	check(v.session.Close())
	for _, r := range v.readers { // a FIFO outlives its session
		check(errors.Join(r.Subscriber.Close(), r.Release(0)))
	}

	deadline := time.Now().Add(testkit.Timeout / 2)
	for testkit.Count() != before {
		if time.Now().After(deadline) {
			return fmt.Errorf("leak: the victim used %+v, and now uses %+v", before, testkit.Count())
		}
		time.Sleep(time.Millisecond)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	p.Send("done", string(must(json.Marshal(v.reached))))
	return nil
}

// runIdleSession opens a session, so that killing it leaves a dead entry.
func runIdleSession(p *testkit.Parent) error {
	session := ipctest.Join(p)
	p.Send("open")
	p.ReadLine()
	return session.Close()
}

// visit is called at every fault point. It counts the visit, sends the signal if this is
// the time for it, and runs any hook.
func (v *victim) visit(point string) {
	v.mu.Lock()
	hook := v.hooks[point]
	delete(v.hooks, point)
	if v.reached != nil {
		v.reached[point]++
		if point == v.injection.point && v.reached[point] == v.injection.visit {
			v.parent.Send("signalled")
			// To this very thread, which then runs no further instruction.
			runtime.LockOSThread()
			check(unix.Tgkill(os.Getpid(), unix.Gettid(), v.injection.signal))
			runtime.UnlockOSThread()
		}
	}
	v.mu.Unlock()
	if hook != nil {
		hook()
	}
}

// arm makes points count from here on. What a script does before is set-up.
func (v *victim) arm() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.reached = map[string]int{}
}

// on calls f at the next visit to a point.
func (v *victim) on(point string, f func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.hooks[point] = f
}

// ask has the survivors carry out one of their requests.
func (v *victim) ask(requests ...string) {
	v.mu.Lock() // so that the answer does not meet a dead process
	defer v.mu.Unlock()
	for _, request := range requests {
		v.parent.Send(request)
		v.parent.Expect("ok")
	}
}

// onceAsleep asks when the victim's next wait is about to enter the kernel.
func (v *victim) onceAsleep(request string) { v.on("bell/sleeping", func() { v.ask(request) }) }

func (v *victim) open() { v.session = ipctest.JoinWith(v.parent, ipc.Config{Name: "victim"}) }

func (v *victim) publisher(cfg ipc.PublisherConfig) *ipc.Publisher {
	return must(v.session.DeclarePublisher(oracle.Key, cfg))
}

func (v *victim) publish(pub *ipc.Publisher, times int, m oracle.Message) {
	for range times {
		check(v.writer.Publish(context.Background(), pub, m))
	}
}

func (v *victim) subscriber(queue ipc.Queue, lossless bool) *oracle.Reader {
	r := must(v.journal.Subscribe(v.session, ipc.SubscriberConfig{Queue: queue}, victimID, lossless))
	v.readers = append(v.readers, r)
	return r
}

// receive takes and holds a sample, or up to a batch.
func (v *victim) receive(r *oracle.Reader, batch int) { check(r.Receive(context.Background(), batch)) }

// allow is check for a call that may fail in one way.
func allow(err, allowed error) {
	if !errors.Is(err, allowed) {
		check(err)
	}
}

func check(err error) { testkit.Check(err) }

func must[T any](value T, err error) T { return testkit.Must(value, err) }
