package bench

import (
	"context"
	"structs"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/samepage-ipc/samepage/shm"
)

var boardFormat = shm.Format{Name: "samepage bench board", Version: 1}

const boardBytes = int(unsafe.Sizeof(board{}))

// board is the memory that the two sides share, apart from what they time.
// Each field has a pair of cache lines to itself, since CPUs fetch them in pairs.
type board struct {
	_ structs.HostLayout

	ping line // the floor; writer: the driver
	pong line // the floor; writer: the echo

	ordered  counter // slices; writer: the driver
	ready    counter // slices; writer: the echo
	timed    counter // slices; writer: the driver
	finished counter // slices; writer: the echo
	drained  counter // streams read to their end; writer: the echo
	paced    counter // bare futex wakes; writer: the echo

	// The store to ordered hands these two over, and that to finished the third.
	subject, count line
	echoAllocs     line

	dues [2 * pacedCount]atomic.Uint64 // handed over by paced
}

func boardIn(segment *shm.Segment) *board {
	return (*board)(unsafe.Pointer(&segment.Bytes()[:boardBytes][0]))
}

type line struct {
	_ structs.HostLayout
	atomic.Uint64
	_ [120]byte
}

// counter is a number that only grows, and that one process can wait on.
type counter struct {
	_     structs.HostLayout
	value atomic.Uint64
	bell  shm.Bell
	_     [120 - unsafe.Sizeof(shm.Bell{})]byte
}

// post pairs with the loads in spin and sleep.
func (c *counter) post(n uint64) {
	c.value.Store(n)
	c.bell.Ring()
}

func (c *counter) spin(n uint64) {
	for c.value.Load() < n {
	}
}

func (c *counter) sleep(sleeper *shm.Sleeper, n uint64) {
	sleeper.Sleep(context.Background(), &c.bell, time.Time{}, func() bool { return c.value.Load() >= n })
}
