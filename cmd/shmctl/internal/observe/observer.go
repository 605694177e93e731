package observe

import (
	"context"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// An Observer takes snapshots of a domain, or of a part of one.
type Observer struct {
	Dir     string        // empty for the default domain
	Timeout time.Duration // how long sessions have to answer
	KeyExpr string        // canonical, or empty for every endpoint
}

// Snapshot returns the present state of the endpoints whose keys meet KeyExpr.
func (o Observer) Snapshot(ctx context.Context) (*inspect.Snapshot, error) {
	whole, err := ipc.Inspect(ctx, ipc.InspectConfig{Dir: o.Dir, Timeout: o.Timeout})
	if err != nil {
		return nil, err
	}
	return o.Select(whole), nil
}

// SnapshotTwice takes two snapshots that begin at least an interval apart.
func (o Observer) SnapshotTwice(ctx context.Context, interval time.Duration) (before, after *inspect.Snapshot, err error) {
	due := time.After(interval)
	before, err = o.Snapshot(ctx)
	if err != nil {
		return nil, nil, err
	}
	select {
	case <-due:
	case <-ctx.Done():
	}
	after, err = o.Snapshot(ctx)
	return before, after, err
}

// Select returns the part of a snapshot whose keys meet KeyExpr.
func (o Observer) Select(s *inspect.Snapshot) *inspect.Snapshot {
	if o.KeyExpr == "" {
		return s
	}
	return s.Select(o.KeyExpr)
}

// WholeDomain returns an observer of every endpoint in the same domain.
func (o Observer) WholeDomain() Observer {
	o.KeyExpr = ""
	return o
}
