package main

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// benchRedraw is long because drawing can take a CPU from the measurement.
const benchRedraw = 250 * time.Millisecond

// showBenchProgress draws a bar on a terminal until end is called, and
// elsewhere writes one line.
func showBenchProgress(cmd *cobra.Command, duration time.Duration) (end func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		notef(cmd, "measuring for %v", duration)
		return func() {}
	}
	bar := progressbar.NewOptions64(int64(duration),
		progressbar.OptionSetWriter(cmd.ErrOrStderr()),
		progressbar.OptionSetDescription("measuring"),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish())
	start, done := time.Now(), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for tick := time.Tick(benchRedraw); ; {
			// A bar that cannot be drawn is no reason to stop.
			select {
			case <-tick:
				_ = bar.Set64(int64(min(time.Since(start), duration-1)))
			case <-done:
				_ = bar.Finish()
				return
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
	}
}
