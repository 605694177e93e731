//go:build faults

package faults

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// breakpoint holds the first goroutine that reaches a fault point, until resume.
type breakpoint struct {
	first   sync.Once
	reached chan struct{}
	resumed chan struct{}
	resume  func()
}

// breakAt sets a breakpoint at each of some points, for the rest of a test.
func breakAt(t *testing.T, points ...string) map[string]*breakpoint {
	breakpoints := map[string]*breakpoint{}
	for _, point := range points {
		b := &breakpoint{reached: make(chan struct{}), resumed: make(chan struct{})}
		b.resume = sync.OnceFunc(func() { close(b.resumed) })
		t.Cleanup(b.resume)
		breakpoints[point] = b
	}
	fault.Handle(func(point string) {
		if b := breakpoints[point]; b != nil {
			b.hit()
		}
	})
	t.Cleanup(func() { fault.Handle(func(string) {}) })
	return breakpoints
}

func (b *breakpoint) hit() {
	isFirst := false
	b.first.Do(func() { isFirst = true })
	if isFirst {
		close(b.reached)
		<-b.resumed
	}
}

// A slow publisher can send a link after a closing session has accepted its last, and then read the
// domain only once that session's directory has gone. It must not take that for a deletion by some
// cleaner, which a link outlives, since nobody will ever read this one.
func TestALinkThatComesTooLateForAClosingSessionReachesNobody(t *testing.T) {
	f := ipctest.New(t)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	session := f.Open()
	at := breakAt(t, "link/dialing", "link/announced", "leave/subscribers-closed", "leave/entry-removed")

	sub := f.SubscriberIn(session, "k", ipctest.FIFO(8))
	<-at["link/dialing"].reached
	closed := make(chan error)
	go func() { closed <- session.Close() }()
	<-at["leave/subscribers-closed"].reached
	at["link/dialing"].resume()
	<-at["link/announced"].reached
	at["leave/subscribers-closed"].resume()
	<-at["leave/entry-removed"].reached
	at["link/announced"].resume()

	reached, err := pub.Put(f.Ctx, []byte("late"))
	at["leave/entry-removed"].resume()
	testkit.OK(t, <-closed)
	testkit.OK(t, err)
	testkit.Equal(t, "reached", reached, 0)
	_ = f.ExpectError(sub, ipc.ErrDisconnected)
}

// putWhileWaiting starts a Put, and returns once that sleeps. The channel gets how many it reached.
func putWhileWaiting(f *ipctest.Fixture, pub *ipc.Publisher) <-chan int {
	ctx, waiting := testkit.Watch(f.Ctx)
	reached := make(chan int, 1)
	go func() {
		n, _ := pub.Put(ctx, []byte("waits"))
		reached <- n
	}()
	<-waiting
	return reached
}

// With History, a publish that waits for one subscriber also goes to those that are linked meanwhile.
func TestAWaitingPublishDoesNotCountALateLink(t *testing.T) {
	for _, how := range []string{"Drain", "Session.Close"} {
		t.Run(how, func(t *testing.T) {
			f := ipctest.New(t)
			pub := f.Publisher("k", ipc.PublisherConfig{History: 4})
			slow := f.Subscriber("k", ipctest.FIFO(1))
			f.Put(pub, "first", 1)
			reached := putWhileWaiting(f, pub)
			session := f.Open()
			at := breakAt(t, "link/dialing", "leave/subscribers-closed")

			late := f.SubscriberIn(session, "k", ipctest.FIFO(8))
			<-at["link/dialing"].reached
			left := make(chan error, 1)
			if how == "Drain" {
				left <- late.Drain()
			} else {
				go func() { left <- session.Close() }()
				<-at["leave/subscribers-closed"].reached
			}
			at["link/dialing"].resume()
			f.Recv(slow).Release()
			f.Recv(slow).Release()

			n := <-reached
			at["leave/subscribers-closed"].resume()
			testkit.OK(t, <-left)
			testkit.Equal(t, "reached", n, 1)
			_ = f.ExpectError(late, ipc.ErrDisconnected)
		})
	}
}

func TestARequiredGroupIsNotReachedOverALateLink(t *testing.T) {
	f := ipctest.New(t)
	pub := f.Publisher("k", ipc.PublisherConfig{RequireGroup: "g"})
	reached := putWhileWaiting(f, pub)
	at := breakAt(t, "link/dialing")

	member := f.Subscriber("k", ipc.SubscriberConfig{Group: "g"})
	<-at["link/dialing"].reached
	testkit.OK(t, member.Drain())
	at["link/dialing"].resume()

	testkit.Equal(t, "published", pub.Stats().Published, 0) // it waits for the link to be made
	next := f.Subscriber("k", ipc.SubscriberConfig{Group: "g"})
	testkit.Equal(t, "redelivered", f.Recv(next).Redelivered(), false)
	testkit.Equal(t, "reached", <-reached, 1)
}

// The publisher cannot read the retraction, and the subscriber's session is slow to hang up.
func TestALateLinkReachesNobodyWhileTheDirectoryIsDeleted(t *testing.T) {
	f := ipctest.New(t)
	session := f.Open()
	dirs := testkit.Must(filepath.Glob(filepath.Join(f.Dir, "*.session")))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	at := breakAt(t, "link/made", "close/unmapped")

	sub := f.SubscriberIn(session, "k", ipctest.FIFO(8))
	<-at["link/made"].reached
	testkit.OK(t, os.RemoveAll(dirs[0]))
	testkit.OK(t, sub.Drain())
	at["link/made"].resume()
	<-at["close/unmapped"].reached

	reached, err := pub.Put(f.Ctx, []byte("late"))
	at["close/unmapped"].resume()
	testkit.OK(t, err)
	testkit.Equal(t, "reached", reached, 0)
	_ = f.ExpectError(sub, ipc.ErrDisconnected)
}
