package latency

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

// pacedLoop returns a worker's loop for a paced subject. Once a period, the echo sends a
// message that holds the time at which it was due. The driver receives, so the CPU time
// that it measures is the receiver's.
func pacedLoop(w *worker, send func(due uint64) error, receive func() (due uint64, err error)) loop {
	if w.config.IsDriver {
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
			wakeAt := unix.NsecToTimespec(due - int64(pacedLead))
			_ = unix.ClockNanosleep(unix.CLOCK_MONOTONIC, unix.TIMER_ABSTIME, &wakeAt, nil)
			spin.For(time.Duration(due - clock.Now()))
			if err := send(uint64(due)); err != nil {
				return err
			}
		}
		return nil
	}
}

// openPacedRecv times a subscriber that waits in Recv.
func openPacedRecv(w *worker, s subject) (_ loop, err error) {
	var publisher *ipc.Publisher
	var subscriber *ipc.Subscriber
	if w.config.IsDriver {
		subscriber, err = w.session.DeclareSubscriber(s.name, ipc.SubscriberConfig{})
	} else {
		publisher, err = w.declarePublisher(s.name, false)
	}
	send := func(due uint64) error { return publishNumber(w.ctx, publisher, touchedBytes, due) }
	receive := func() (uint64, error) {
		sample, err := subscriber.Recv(w.ctx)
		if err != nil {
			return 0, err
		}
		defer sample.Release()
		due := binary.LittleEndian.Uint64(sample.Payload())
		return due, checkPayload(sample.Payload(), due)
	}
	return pacedLoop(w, send, receive), err
}

// openPacedFutex times a shm.Bell with nothing around it. The due times wait in a
// circular buffer, so that a late receiver still sees each one.
func openPacedFutex(w *worker, _ subject) (loop, error) {
	sent := &w.control.pacedSent
	dueTimes := &w.control.dueTimes
	var messages uint64 // sent or received by this worker
	send := func(due uint64) error {
		messages++
		dueTimes[messages%uint64(len(dueTimes))].Store(due)
		sent.advanceTo(messages)
		return nil
	}
	receive := func() (uint64, error) {
		messages++
		sent.sleepUntil(messages, &w.sleeper)
		return dueTimes[messages%uint64(len(dueTimes))].Load(), nil
	}
	return pacedLoop(w, send, receive), nil
}
