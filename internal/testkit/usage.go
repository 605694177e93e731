package testkit

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Usage counts the resources that a process can leak.
type Usage struct {
	Descriptors int
	Mappings    int // shared ones: a Go program has none but its segments
	Segments    int // distinct files among those mappings
	Goroutines  int
}

// Count returns what this process uses now.
func Count() Usage {
	// The runtime opens its poller's descriptors along with the first file.
	maps := Must(os.ReadFile("/proc/self/maps"))
	u := Usage{Descriptors: len(Must(os.ReadDir("/proc/self/fd"))), Goroutines: runtime.NumGoroutine()}
	segments := map[[2]string]bool{} // by device and inode
	for line := range strings.Lines(string(maps)) {
		if fields := strings.Fields(line); strings.HasSuffix(fields[1], "s") {
			u.Mappings++
			segments[[2]string(fields[3:5])] = true
		}
	}
	u.Segments = len(segments)
	return u
}

// Settle waits until this process uses no more than it did before, and fails
// the test if it never does.
func Settle(t testing.TB, before Usage) {
	t.Helper()
	var now Usage
	settled := poll(func() bool {
		now = Count()
		return now.Descriptors <= before.Descriptors && now.Mappings <= before.Mappings &&
			now.Segments <= before.Segments && now.Goroutines <= before.Goroutines
	})
	if !settled {
		t.Errorf("leak: the process used %+v, and now uses %+v", before, now)
	}
}

// NoLeaks makes the test fail if it ends with more in use than now. Call it
// first, in a test that is not parallel.
func NoLeaks(t testing.TB) {
	t.Helper()
	before := Count()
	t.Cleanup(func() { Settle(t, before) })
}

// ProcStatus returns the first word of a field in /proc/PID/status.
func ProcStatus(pid int, field string) string {
	status := Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	return strings.Fields(rest)[0]
}

// ProcStatusBytes is [ProcStatus] for a field that is a size, such as RssShmem.
func ProcStatusBytes(pid int, field string) int {
	return Must(strconv.Atoi(ProcStatus(pid, field))) << 10
}

// UseUpDescriptors opens descriptors until the process can open only spare more.
// Calling restore closes them again.
func UseUpDescriptors(spare int) (restore func()) {
	var taken []int
	for {
		fd, err := unix.Dup(0)
		if err != nil {
			break
		}
		taken = append(taken, fd)
	}
	giveBack := func(n int) {
		for _, fd := range taken[len(taken)-n:] {
			Check(unix.Close(fd))
		}
		taken = taken[:len(taken)-n]
	}
	giveBack(spare)
	return func() { giveBack(len(taken)) }
}
