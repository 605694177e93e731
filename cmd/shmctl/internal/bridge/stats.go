package bridge

import (
	"log/slog"
	"sync/atomic"
)

// Loss is a reason for which something did not cross.
type Loss int

// Losses count samples, except that Slow, Malformed and Denied count NATS messages.
const (
	Overrun    Loss = iota // the local ring was full
	Unreadable             // a tensor was in device memory, or a GPU did not finish it
	Unsent                 // no connection took it
	Denied                 // the server's permissions forbid it
	Slow                   // the importer had too much waiting
	Gap                    // another bridge numbered it, and it never came
	Incomplete             // some of its parts never came
	Oversized              // it did not fit in Config.Memory
	Malformed              // it could not be read
	Refused                // a local subscriber had no room, or publishing failed
	lossKinds
)

var lossNames = [lossKinds]string{
	Overrun:    "overrun",
	Unreadable: "unreadable",
	Unsent:     "unsent",
	Denied:     "denied",
	Slow:       "slow",
	Gap:        "gap",
	Incomplete: "incomplete",
	Oversized:  "oversized",
	Malformed:  "malformed",
	Refused:    "refused",
}

func (l Loss) String() string { return lossNames[l] }

// Stats is a bridge's counts.
type Stats struct {
	Out, In uint64 // samples sent, and samples published in the domain
	Lost    [lossKinds]uint64
	Outages Outages
}

// counters counts what crossed and what was lost. It is safe for concurrent use.
type counters struct {
	out, in atomic.Uint64
	lost    [lossKinds]atomic.Uint64
	logged  [lossKinds]atomic.Bool // a loss of the kind has been logged
	log     *slog.Logger
}

// lose counts one loss.
func (c *counters) lose(kind Loss, cause error) { c.loseMany(kind, 1, cause) }

// loseMany counts n losses. It logs only the first cause of each kind, so that a peer
// cannot flood the log.
func (c *counters) loseMany(kind Loss, n uint64, cause error) {
	c.lost[kind].Add(n)
	alreadyLogged := c.logged[kind].Swap(true)
	if !alreadyLogged {
		c.log.Warn("first loss of its kind", "kind", kind, "cause", cause)
	}
}

func (c *counters) snapshot() Stats {
	stats := Stats{Out: c.out.Load(), In: c.in.Load()}
	for kind := range stats.Lost {
		stats.Lost[kind] = c.lost[kind].Load()
	}
	return stats
}
