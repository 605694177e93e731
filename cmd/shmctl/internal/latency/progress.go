package latency

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/periodic"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
)

// redrawPeriod is long because drawing can take a CPU from the measurement.
const redrawPeriod = 250 * time.Millisecond

// ShowProgress draws a bar for a benchmark of this duration, until stop is called. If
// standard error is not a terminal, it writes one note instead.
func ShowProgress(duration time.Duration, notes render.Notes) (stop func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		notes.Printf("measuring for %v", duration)
		return func() {}
	}
	bar := progressbar.NewOptions64(int64(duration),
		progressbar.OptionSetWriter(notes.Output),
		progressbar.OptionSetDescription("measuring"),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish())
	start := time.Now()
	// A bar that cannot be drawn is no reason to stop, so its errors are ignored.
	stopRedrawing := periodic.Start(redrawPeriod, func() {
		_ = bar.Set64(int64(min(time.Since(start), duration-1))) // a full bar would finish itself
	})
	return func() {
		stopRedrawing()
		_ = bar.Finish()
	}
}
