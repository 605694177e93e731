//go:build faults

package faults

import (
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
