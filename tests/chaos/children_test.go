package chaos

import (
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// killsPerProgressCheck is low, since killing a process that hangs would hide the hang.
const killsPerProgressCheck = 5

// children are the processes of one round.
type children struct {
	*run
	t      *testing.T
	random *rand.Rand
	all    []*child
}

// child is one role with one ID. Whenever its process is killed, a new one takes its place.
type child struct {
	*testkit.Child
	role             string
	id               int
	running, stopped bool
}

func startChildren(t *testing.T, r *run, random *rand.Rand) *children {
	c := &children{run: r, t: t, random: random}
	for id := range survivorID {
		c.all = append(c.all, &child{role: publisher, id: id}, &child{role: subscriber, id: id})
	}
	for _, m := range c.all {
		c.start(m)
	}
	return c
}

func (c *children) start(m *child) {
	m.Child = c.In(c.t).Start(m.role, c.journalPath, m.id, c.random.Int())
	m.running = false
	m.stopped = false
}

// killAndStop kills, stops and resumes children at random, until it has killed so many.
func (c *children) killAndStop(kills int) {
	for kills > 0 {
		m := pick(c.random, c.all...)
		if !m.running { // no signal is wasted on the Go runtime's start
			m.Expect("running")
			m.running = true
		}
		time.Sleep(time.Duration(c.random.IntN(1500)) * time.Microsecond)
		lethal := c.random.IntN(4) > 0
		switch {
		case lethal:
			c.kill(m)
			kills--
			if kills%killsPerProgressCheck == 0 {
				c.awaitProgress()
			}
		case m.stopped:
			m.resume()
		default:
			m.Signal(syscall.SIGSTOP)
			m.stopped = true
			c.stops++
		}
	}
}

func (c *children) kill(m *child) {
	m.Kill()
	c.checkSilent(m)
	testkit.Equal(c.t, "cause of death", m.Wait().Signal(), syscall.SIGKILL)
	c.kills++
	if m.role == publisher {
		if withinPublish := c.journal.MarkDead(m.id); withinPublish {
			c.midPublish++
		}
	}
	c.start(m)
}

func (m *child) resume() {
	if m.stopped {
		m.Continue()
		m.stopped = false
	}
}

// checkSilent fails on a child's verdict, and on anything that its session logs.
func (c *children) checkSilent(m *child) {
	if complaint := m.Stderr(); complaint != "" {
		c.t.Fatalf("%s %d: %s", m.role, m.id, complaint)
	}
}

// awaitProgress resumes everyone, and waits until all have published or received again.
func (c *children) awaitProgress() {
	for _, m := range c.all {
		m.resume()
	}
	var published, verified [survivorID + 1]uint64
	for id := range published {
		published[id] = c.journal.Settled(id)
		verified[id] = c.journal.Verified(id)
	}
	testkit.Eventually(c.t, func() bool {
		for _, m := range c.all {
			c.checkSilent(m)
		}
		if c.t.Failed() {
			c.t.FailNow()
		}
		for id := range published {
			if c.journal.Settled(id) == published[id] || c.journal.Verified(id) == verified[id] {
				return false
			}
		}
		return true
	})
}

// finish has all children of one role close in good order.
func (c *children) finish(role string) {
	for _, m := range c.all {
		if m.role == role {
			m.Send("finish")
			m.Finish()
			c.checkSilent(m)
		}
	}
}
