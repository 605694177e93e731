package bench

import (
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/spin"
	"github.com/samepage-ipc/samepage/ipc"
)

const (
	pacedPeriod = time.Millisecond
	// pacedLead is how long before a message is due the sender wakes to spin,
	// so that its own wake-up is not counted as latency.
	pacedLead = 200 * time.Microsecond
)

// pacedLoop has the echo send, once a period, the time that the message was
// due. The driver receives, so the CPU time that it measures is the receiver's.
func pacedLoop(s *side, send func(due uint64) error, receive func() (due uint64, err error)) loop {
	if s.Driver {
		return func(n int, times []int64) error {
			for i := range n {
				due, err := receive()
				if err != nil {
					return err
				}
				if times != nil {
					times[i] = clock.Now() - int64(due)
				}
			}
			return nil
		}
	}
	return func(n int, _ []int64) error {
		due := clock.Now()
		for range n {
			due += int64(pacedPeriod)
			// time.Sleep can be a millisecond late. An interrupted sleep only lengthens the spin.
			wake := unix.NsecToTimespec(due - int64(pacedLead))
			_ = unix.ClockNanosleep(unix.CLOCK_MONOTONIC, unix.TIMER_ABSTIME, &wake, nil)
			spin.For(time.Duration(due - clock.Now()))
			if err := send(uint64(due)); err != nil {
				return err
			}
		}
		return nil
	}
}

func openPacedRecv(s *side, subject subject) (_ loop, err error) {
	var publisher *ipc.Publisher
	var subscriber *ipc.Subscriber
	if s.Driver {
		subscriber, err = s.session.DeclareSubscriber(subject.name, ipc.SubscriberConfig{})
	} else {
		publisher, err = s.publisher(subject.name, false)
	}
	return pacedLoop(s,
		func(due uint64) error { return send(s.ctx, publisher, touched, due) },
		func() (uint64, error) {
			sample, err := subscriber.Recv(s.ctx)
			if err != nil {
				return 0, err
			}
			defer sample.Release()
			due := binary.LittleEndian.Uint64(sample.Payload())
			return due, check(sample.Payload(), due)
		}), err
}

// openPacedFutex times a shm.Bell with nothing around it. The due times wait
// in a circle, so that a late receiver still sees each one.
func openPacedFutex(s *side, _ subject) (loop, error) {
	sent, dues := &s.board.paced, &s.board.dues
	var messages uint64
	return pacedLoop(s,
		func(due uint64) error {
			messages++
			dues[messages%uint64(len(dues))].Store(due)
			sent.post(messages)
			return nil
		},
		func() (uint64, error) {
			messages++
			sent.sleep(&s.sleeper, messages)
			return dues[messages%uint64(len(dues))].Load(), nil
		}), nil
}
