package bridgerun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/bridge"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/periodic"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
)

// Run opens a bridge and runs it until ctx ends. It writes the bridge's totals as a note
// at the end, and after each second in which something was lost or the connection changed.
func Run(ctx context.Context, config bridge.Config, notes render.Notes) error {
	// nats.go allocates for every message, and with so little else on the heap the collector
	// would run all the time. These bytes are never touched, so only the garbage takes memory.
	defer runtime.KeepAlive(make([]byte, bridge.HeapFloor))
	b, err := bridge.Open(ctx, config)
	if err != nil {
		return err
	}
	notes.Printf("connected to %s", b.Address())

	var reported bridge.Stats
	stopReporting := periodic.Start(time.Second, func() {
		if stats := b.Stats(); worthReporting(reported, stats) {
			notes.Printf("%s", summarize(stats))
			reported = stats
		}
	})
	err = b.Run(ctx)
	stopReporting()

	final := b.Stats()
	notes.Printf("%s", summarize(final))
	if err == nil && config.Lossless && len(listLosses(final)) > 0 {
		return errors.New("something was lost in spite of --lossless")
	}
	return err
}

// worthReporting reports whether, between two readings, something was lost or an outage
// began or ended.
func worthReporting(before, now bridge.Stats) bool {
	return now.Lost != before.Lost ||
		now.Outages.Count != before.Outages.Count ||
		now.Outages.Ongoing != before.Outages.Ongoing
}

func summarize(s bridge.Stats) string {
	losses := cmp.Or(strings.Join(listLosses(s), ", "), "none")
	summary := fmt.Sprintf("%d out, %d in; lost: %s", s.Out, s.In, losses)
	if s.Outages.Count > 0 {
		summary += fmt.Sprintf("; disconnections: %d, for %v", s.Outages.Count, s.Outages.Total)
	}
	if s.Outages.Ongoing {
		summary += " so far"
	}
	return summary
}

// listLosses returns a phrase such as "1 malformed" for each kind of loss that has happened.
func listLosses(s bridge.Stats) (losses []string) {
	for kind, count := range s.Lost {
		if count > 0 {
			losses = append(losses, fmt.Sprintf("%d %v", count, bridge.Loss(kind)))
		}
	}
	return losses
}
