package testkit

import "syscall"

// SignalIfRunning is [Child.Signal] for a child that may end at any moment.
func (c *Child) SignalIfRunning(signal syscall.Signal) { _ = c.cmd.Process.Signal(signal) }

// Exited reports, without waiting, whether the child has ended.
func (c *Child) Exited() bool {
	select {
	case <-c.reaped:
		return true
	default:
		return false
	}
}
