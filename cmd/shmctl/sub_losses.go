package main

import (
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/ipc"
)

// reportLosses notes new losses once a second, and a last time on stop. It asks
// the subscriber rather than its samples, so it also sees the losses that no
// sample follows, and works while the output is blocked.
func reportLosses(cmd *cobra.Command, subscriber *ipc.Subscriber) (stop func()) {
	var reported uint64
	report := func() {
		if missed := subscriber.Stats().Missed; missed > reported {
			notef(cmd, "missed %s (%d in all)", messageCount(missed-reported), missed)
			reported = missed
		}
	}
	var reporter sync.WaitGroup
	stopped := make(chan struct{})
	reporter.Go(func() {
		for tick := time.Tick(time.Second); ; {
			select {
			case <-tick:
				report()
			case <-stopped:
				report()
				return
			}
		}
	})
	return func() {
		close(stopped)
		reporter.Wait()
	}
}
