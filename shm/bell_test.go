package shm_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/shm"
)

// counter is a number that one side raises and the other waits for.
type counter struct {
	bell  shm.Bell
	value atomic.Int64
}

const futexOffset = 8 // within a Bell

func counters(mem []byte) *[2]counter { return (*[2]counter)(unsafe.Pointer(&mem[0])) }

func (c *counter) await(ctx context.Context, sleeper *shm.Sleeper, value int64) bool {
	return sleeper.Sleep(ctx, &c.bell, time.Time{}, func() bool { return c.value.Load() == value })
}

func never() bool { return false }

func bellReturnerRole(p *testkit.Parent) error {
	c := counters(p.Shared())
	var sleeper shm.Sleeper
	for value := int64(1); ; value++ {
		c[0].await(context.Background(), &sleeper, value)
		c[1].value.Swap(value)
		c[1].bell.Ring()
	}
}

// rally returns a function that makes one round trip to another process. With
// no spinning, a single lost wake-up stalls it.
func rally(t testing.TB) func() {
	shared := testkit.Share(t, 4096)
	shared.Start("bell-returner")
	testkit.AwaitSleeper(t, shared.Bytes[futexOffset:])
	c, ctx := counters(shared.Bytes), testkit.Context(t)
	var (
		sleeper  shm.Sleeper
		answered uint64
	)
	return func() {
		value := c[0].value.Add(1)
		c[0].bell.RingOnce(&answered)
		c[1].await(ctx, &sleeper, value)
		testkit.OK(t, ctx.Err())
	}
}

func TestBellLosesNoWakeUpAndAllocatesNothing(t *testing.T) {
	roundTrip := rally(t)
	for range 10000 {
		roundTrip()
	}
	testkit.Equal(t, "allocations", testing.AllocsPerRun(200, roundTrip), 0)
}

func BenchmarkBellRoundTrip(b *testing.B) {
	roundTrip := rally(b)
	for b.Loop() {
		roundTrip()
	}
}

func TestCancellationWakesASleeper(t *testing.T) {
	testkit.NoLeaks(t)
	mem := testkit.Share(t, 4096).Bytes
	var sleeper shm.Sleeper
	for _, scribble := range []bool{false, true, false} {
		ctx, cancel := context.WithCancel(t.Context())
		woke := make(chan bool)
		go func() { woke <- counters(mem)[0].await(ctx, &sleeper, 1) }()
		testkit.AwaitSleeper(t, mem[futexOffset:])
		if scribble {
			clear(mem[:futexOffset])
		}
		cancel()
		testkit.Equal(t, "ready", <-woke, false)
	}
}

func TestSleepEndsAtItsDeadline(t *testing.T) {
	bell := &counters(testkit.Share(t, 4096).Bytes)[0].bell
	var sleeper shm.Sleeper
	for _, wait := range []time.Duration{-time.Second, 0, 5 * time.Millisecond} {
		deadline := time.Now().Add(wait)
		testkit.Equal(t, "ready", sleeper.Sleep(t.Context(), bell, deadline, never), false)
		testkit.Equal(t, "early", time.Now().Before(deadline), false)
	}
}

func TestReadinessOutranksCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	c := &counters(testkit.Share(t, 4096).Bytes)[0]
	var sleeper shm.Sleeper
	testkit.Equal(t, "ready", c.await(ctx, &sleeper, 0), true)
	testkit.Equal(t, "ready", c.await(ctx, &sleeper, 1), false)
}

func TestLateCancellationDoesNotTouchAnUnmappedBell(t *testing.T) {
	testkit.NoLeaks(t)
	var sleeper shm.Sleeper
	for range 200 {
		segment := testkit.Must(shm.New(format, 4096, shm.ReadOnly))
		ctx, cancel := context.WithCancel(t.Context())
		go cancel()
		testkit.Equal(t, "ready", counters(segment.Bytes())[0].await(ctx, &sleeper, 0), true)
		testkit.OK(t, segment.Close())
	}
}

func TestRingingEntersTheKernelOnlyOnceForEachSleep(t *testing.T) {
	mem := testkit.Share(t, 4096).Bytes
	bell, wakes := &counters(mem)[0].bell, (*atomic.Uint32)(unsafe.Pointer(&mem[futexOffset]))
	var (
		sleeper  shm.Sleeper
		answered uint64
	)
	ringOften := func() bool {
		for range 10 {
			bell.RingOnce(&answered)
		}
		return true
	}
	for sleeps := range uint32(3) {
		ringOften()
		bell.Ring()
		testkit.Equal(t, "wakes", wakes.Load(), sleeps)
		sleeper.Sleep(t.Context(), bell, time.Time{}, ringOften)
	}
}

func TestEachAnswererTakesARequestOnce(t *testing.T) {
	var (
		request       shm.Request
		first, second uint64
	)
	testkit.Equal(t, "never raised", request.Take(&first), false)
	request.Raise()
	testkit.Equal(t, "raised", request.Take(&first), true)
	testkit.Equal(t, "answered", request.Take(&first), false)
	testkit.Equal(t, "answered by another", request.Take(&second), true)
	request.Raise()
	testkit.Equal(t, "raised again", request.Take(&first), true)
	request.Drop()
	request.Drop()
	testkit.Equal(t, "dropped", request.Take(&second), false)
}
