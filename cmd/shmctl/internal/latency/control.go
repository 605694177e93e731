package latency

import (
	"context"
	"structs"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/samepage-ipc/samepage/shm"
)

var controlFormat = shm.Format{Name: "samepage bench control", Version: 1}

const controlBytes = int(unsafe.Sizeof(controlBlock{}))

// A controlBlock is the shared memory through which the two workers coordinate. Each word
// has a pair of cache lines to itself, because CPUs fetch lines in pairs.
//
// Slice number n goes through four counters, and each worker waits for the other's:
//
//	driver                            echo
//	stores subject and count
//	requested = n                     counts its allocations so far
//	                                  ready = n
//	runs and times its loop           runs its loop
//	timed = n                         stores echoAllocs
//	                                  finished = n
type controlBlock struct {
	_ structs.HostLayout

	ping paddedWord // the floor's round trips; writer: the driver
	pong paddedWord // the floor's round trips; writer: the echo

	requested counter // slices; writer: the driver
	ready     counter // slices; writer: the echo
	timed     counter // slices; writer: the driver
	finished  counter // slices; writer: the echo
	drained   counter // streams that have been read to their end; writer: the echo
	pacedSent counter // the messages of paced/futex; writer: the echo

	subject    paddedWord // an index, or exitRequest; writer: the driver, before it advances requested
	count      paddedWord // round trips or messages; writer: the driver, before it advances requested
	echoAllocs paddedWord // in the latest slice; writer: the echo, before it advances finished

	// dueTimes is a circular buffer of the times at which the messages of paced/futex
	// were due. Writer: the echo, before it advances pacedSent.
	dueTimes [2 * pacedSliceCount]atomic.Uint64
}

// exitRequest, in place of a subject's index, tells the echo to exit.
const exitRequest = ^uint64(0)

func controlBlockIn(segment *shm.Segment) *controlBlock {
	return (*controlBlock)(unsafe.Pointer(&segment.Bytes()[:controlBytes][0]))
}

// A paddedWord is a word that fills two cache lines.
type paddedWord struct {
	_ structs.HostLayout
	atomic.Uint64
	_ [120]byte
}

// A counter is a number that only grows. One process writes it, and the other waits on it.
type counter struct {
	_     structs.HostLayout
	value atomic.Uint64
	bell  shm.Bell
	_     [120 - unsafe.Sizeof(shm.Bell{})]byte
}

// advanceTo sets the counter, and wakes its waiter. The store pairs with the loads in
// spinUntil and sleepUntil.
func (c *counter) advanceTo(n uint64) {
	c.value.Store(n)
	c.bell.Ring()
}

func (c *counter) spinUntil(n uint64) {
	for c.value.Load() < n {
	}
}

func (c *counter) sleepUntil(n uint64, sleeper *shm.Sleeper) {
	sleeper.Sleep(context.Background(), &c.bell, time.Time{}, func() bool { return c.value.Load() >= n })
}
