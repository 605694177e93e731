package bridge

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// reservationPrefix starts the key of every reservation. No wildcard matches it.
const reservationPrefix = "@bridge/"

// reserveKeys reserves key expressions for this bridge. It fails if another bridge in
// the domain carries any of the same keys, since the two would send a sample twice,
// or export what the other had imported.
//
// A reservation is an idle publisher, so it ends with its process. Each bridge declares
// its own before it looks for others, so of two that start together at least one fails.
func reserveKeys(ctx context.Context, session *ipc.Session, dir string, exprs []string) error {
	exprs = slices.Compact(slices.Sorted(slices.Values(exprs)))
	var own []ipc.Source
	for _, expr := range exprs {
		p, err := session.DeclarePublisher(reservationPrefix+expr, ipc.PublisherConfig{Slots: 1, SlotBytes: 1, Destination: ipc.SessionLocal})
		if err != nil {
			return err
		}
		own = append(own, p.Source())
	}
	domain, err := ipc.Inspect(ctx, ipc.InspectConfig{Dir: dir, DeclarationsOnly: true})
	if err != nil {
		return err
	}
	for _, p := range domain.Publishers {
		theirs, isReservation := strings.CutPrefix(p.Key, reservationPrefix)
		if !isReservation || slices.Contains(own, ipc.Source(p.ID)) {
			continue
		}
		for _, expr := range exprs {
			if keyexpr.Intersects(expr, theirs) {
				return fmt.Errorf("%q overlaps %q, which %v carries in this domain, so samples could be repeated or go round; "+
					"give both to one bridge", expr, theirs, p.Owner)
			}
		}
	}
	return nil
}
