package fanout

import (
	"fmt"

	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Config describes a publisher. Its callbacks run within the gate.
type Config struct {
	Owner    any    // becomes the pool's Owner, so that a loan can find the gate that guards it
	Source   uint64 // the publisher's ID
	Key      string
	Wildcard bool // Key has wildcards, and each sample names its own key
	Lazy     bool // link to a subscriber only when there is a sample for it

	PoolBytes        int
	Slots, SlotBytes int  // if set, the pool is fixed and PoolBytes is ignored
	Untouched        bool // a fixed pool takes no memory until it is written
	History          int  // the samples to keep for each key
	Timestamps       bool
	RequireGroup     string // samples wait for this group even while it has no member
	CountGroup       string // only this group counts as subscribed, or as reached
	MaxDeaths        int    // how often a job may be forfeited, or its member die, before it is dropped
	ReportEveryDrop  bool   // OnDrops wants each overflow, and not just a group's first

	// SendLink sends a new link to a target. It returns [errs.ErrGone] if there is no such session.
	// For a Ring whose session has many links waiting, it may pause briefly to see whether that runs.
	SendLink func(t *Target, l *Link, lanes link.LaneConfig) (*link.Sender, error)

	// These ask for work that needs a timer or a goroutine.

	// StartLinkRetries asks for calls to [UnlinkedRings.Retry], while [Targets.MissingLinks] is true.
	StartLinkRetries func()
	// StartSearches asks for calls to [Searches.Next], until that returns nil.
	StartSearches func()
	// StartDecay asks for a call to [Decay.Step] in each period, until that reports false.
	StartDecay func()
	// StartRedelivery asks for calls to [Redeliverer.Step], while [Redeliverer.HasWork] is true.
	StartRedelivery func()

	// OnCutOff reports a subscriber that has corrupted its link, and will get nothing more.
	OnCutOff func(who string)
	// OnDrops reports jobs that groups have lost. It may keep the slice.
	OnDrops func([]Drop)
}

func (c *Config) fixed() bool { return c.Slots > 0 }

// poolSetting returns the name of the setting that an error should tell the user to raise.
func (c *Config) poolSetting(ifFixed string) string {
	if c.fixed() {
		return ifFixed
	}
	return "PoolBytes"
}

// closedError returns the error for a call on a closed publisher.
func (c *Config) closedError() error {
	return fmt.Errorf("%w: the publisher of %q, or its session, has been closed", errs.ErrClosed, c.Key)
}
