package testkit

import (
	"golang.org/x/sys/unix"
)

// UseUpDescriptors leaves the process only so many, until restore is called.
func UseUpDescriptors(spare int) (restore func()) {
	var taken []int
	for fd, err := unix.Dup(0); err == nil; fd, err = unix.Dup(0) {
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
