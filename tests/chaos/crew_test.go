package chaos

import (
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// killsPerRollCall is low, since killing a process that hangs would hide the hang.
const killsPerRollCall = 5

// crew is one round's children.
type crew struct {
	*run
	t       *testing.T
	dice    *rand.Rand
	members []*member
}

// member is a place that is filled again whenever its child is killed.
type member struct {
	*testkit.Child
	role             string
	seat             int
	running, stopped bool
}

func newCrew(t *testing.T, r *run, dice *rand.Rand) *crew {
	c := &crew{run: r, t: t, dice: dice}
	for seat := range elderSeat {
		c.members = append(c.members, &member{role: publisher, seat: seat}, &member{role: subscriber, seat: seat})
	}
	for _, m := range c.members {
		c.start(m)
	}
	return c
}

func (c *crew) start(m *member) {
	m.Child, m.running, m.stopped = testkit.Start(c.t, m.role, c.dir, c.path, m.seat, c.dice.Int()), false, false
}

func (c *crew) rampage(kills int) {
	for kills > 0 {
		m := pick(c.dice, c.members...)
		if !m.running { // no signal is wasted on the Go runtime's start
			m.Expect("running")
			m.running = true
		}
		time.Sleep(time.Duration(c.dice.IntN(1500)) * time.Microsecond)
		switch lethal := c.dice.IntN(4) > 0; {
		case lethal:
			c.kill(m)
			if kills--; kills%killsPerRollCall == 0 {
				c.rollCall()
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

func (c *crew) kill(m *member) {
	m.Kill()
	c.checkSilent(m)
	testkit.Equal(c.t, "cause of death", m.Wait().Signal(), syscall.SIGKILL)
	if c.kills++; m.role == publisher && c.book.Vacate(m.seat) {
		c.midPublish++
	}
	c.start(m)
}

func (m *member) resume() {
	if m.stopped {
		m.Continue()
		m.stopped = false
	}
}

// checkSilent fails on a child's verdict, and on anything that its session logs.
func (c *crew) checkSilent(m *member) {
	if complaint := m.Stderr(); complaint != "" {
		c.t.Fatalf("%s %d: %s", m.role, m.seat, complaint)
	}
}

// rollCall resumes everyone, and waits until all have published or received again.
func (c *crew) rollCall() {
	for _, m := range c.members {
		m.resume()
	}
	var published, verified [elderSeat + 1]uint64
	for seat := range published {
		published[seat], verified[seat] = c.book.Settled(seat), c.book.Verified(seat)
	}
	testkit.Eventually(c.t, func() bool {
		for _, m := range c.members {
			c.checkSilent(m)
		}
		if c.t.Failed() {
			c.t.FailNow()
		}
		for seat := range published {
			if c.book.Settled(seat) == published[seat] || c.book.Verified(seat) == verified[seat] {
				return false
			}
		}
		return true
	})
}

// finish has all children of one role close in good order.
func (c *crew) finish(role string) {
	for _, m := range c.members {
		if m.role == role {
			m.Send("finish")
			m.Finish()
			c.checkSilent(m)
		}
	}
}
