package ipc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/report"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/shm"
)

// DefaultInspectTimeout is how long [Inspect] waits for a session by default.
const DefaultInspectTimeout = 500 * time.Millisecond

// FormatVersion is what sessions must have in common to share a domain.
const FormatVersion = domain.Version

// askAgainAfter paces the inquiries to a session that is busy, short of
// descriptors or on its way out.
const askAgainAfter = 25 * time.Millisecond

// InspectConfig configures [Inspect]. The zero value is the default.
type InspectConfig struct {
	// Dir is the domain, as in [Config].
	Dir string
	// Timeout is how long sessions have to answer, all at once. The default is
	// [DefaultInspectTimeout].
	Timeout time.Duration
	// DeclarationsOnly asks no session, so nothing waits and there are no counts.
	DeclarationsOnly bool
}

// DomainDir returns the absolute path that a [Config.Dir], which may be empty, stands for.
func DomainDir(dir string) (string, error) { return domain.Path(dir) }

// Inspect describes a domain without joining it: it declares, creates and removes
// nothing. Each session answers from a goroutine of its own, which takes one
// endpoint's lock at a time. One that does not answer in time is listed as not
// responding, with its declarations. A dead one is never listed.
func Inspect(ctx context.Context, cfg InspectConfig) (*inspect.Snapshot, error) {
	if ctx == nil {
		return nil, errNilContext
	}
	if cfg.Timeout < 0 {
		return nil, fmt.Errorf("%w: the Timeout of %v is negative", ErrInvalid, cfg.Timeout)
	}
	dir, listings, err := domain.Survey(cfg.Dir)
	if err != nil {
		return nil, errs.Wrapf(err, "ipc: inspecting the domain")
	}
	snapshot := &inspect.Snapshot{
		Dir: dir, Time: time.Now(),
		Sessions: []inspect.Session{}, Publishers: []inspect.Publisher{}, Subscribers: []inspect.Subscriber{},
	}
	socket.Reserve(len(listings))
	visits := make([]visit, len(listings))
	var visiting sync.WaitGroup
	for i, listing := range listings {
		visits[i].Listing = listing
		visiting.Go(func() { visits[i].run(ctx, cfg) })
	}
	visiting.Wait()
	for i := range visits {
		v := &visits[i]
		if errs.IsShortage(v.err) || ctx.Err() != nil {
			return nil, errs.Wrapf(cmp.Or(ctx.Err(), v.err), "ipc: inspecting the domain %s", dir)
		}
		if !v.dead {
			v.addTo(snapshot)
		}
	}
	sortSnapshot(snapshot)
	snapshot.Assess()
	return snapshot, nil
}

// visit is an inspector's look at one session.
type visit struct {
	domain.Listing
	owner    inspect.Owner
	claims   []domain.Declaration
	report   report.Report
	reported time.Time
	state    inspect.State
	dead     bool
	err      error
}

func (v *visit) run(ctx context.Context, cfg InspectConfig) {
	v.owner.Session, v.state = v.ID, inspect.NotAsked
	v.owner.Name, v.owner.PID, v.claims, v.err = v.Declarations()
	if v.err == nil && !cfg.DeclarationsOnly {
		v.ask(ctx, cmp.Or(cfg.Timeout, DefaultInspectTimeout))
	}
	if errors.Is(v.err, ErrIncompatible) || errors.Is(v.err, shm.ErrVersion) {
		v.state = inspect.Incompatible
	} else if v.err != nil {
		v.state = inspect.Unreadable
	}
	v.dead = v.state != inspect.Responding && v.Dead()
}

func (v *visit) ask(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for v.state = inspect.NotResponding; ctx.Err() == nil; {
		r, err := v.inquire(ctx)
		switch {
		case err == nil:
			v.report, v.reported, v.state = r, time.Now(), inspect.Responding
			return
		case !unanswered(err):
			v.err = fmt.Errorf("reading its report: %w", err)
			return
		case v.Dead():
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(askAgainAfter):
		}
	}
}

func (v *visit) inquire(ctx context.Context) (report.Report, error) {
	conn, err := v.Inquire()
	if err != nil {
		return report.Report{}, err
	}
	defer conn.Close()
	if err := conn.Await(ctx); err != nil {
		return report.Report{}, err
	}
	return report.Receive(conn)
}

func unanswered(err error) bool {
	return slices.ContainsFunc([]error{socket.ErrNothing, io.EOF, errs.ErrGone, fs.ErrNotExist, unix.EAGAIN},
		func(kind error) bool { return errors.Is(err, kind) })
}

var localities = map[Locality]inspect.Locality{
	Anywhere: inspect.Anywhere, SessionLocal: inspect.SessionLocal, Remote: inspect.Remote,
}

// addTo lists only what the session has declared, whatever its report says. An
// endpoint that the report lacks has closed since.
func (v *visit) addTo(snapshot *inspect.Snapshot) {
	session := inspect.Session{Owner: v.owner, State: v.state}
	if v.err != nil {
		session.Problem = v.err.Error()
	}
	snapshot.Sessions = append(snapshot.Sessions, session)

	listed := map[domain.Endpoint]int{}
	for _, c := range v.claims {
		e := inspect.Endpoint{ID: inspect.ID(c.ID), Owner: v.owner, Locality: localities[Locality(c.Locality)], Reported: v.reported}
		if c.Role == domain.Publisher {
			if counts, open := v.report.Publishers[e.ID]; open || !e.Responding() {
				snapshot.Publishers = append(snapshot.Publishers, inspect.Publisher{Endpoint: e, Key: c.Key, Put: c.AnyKey, RequireGroup: c.Group, PublisherCounts: counts})
			}
		} else if i, again := listed[c.Endpoint]; again {
			snapshot.Subscribers[i].Keys = append(snapshot.Subscribers[i].Keys, c.Key)
		} else if counts, open := v.report.Subscribers[e.ID]; open || !e.Responding() {
			sub := inspect.Subscriber{
				Endpoint: e, Keys: []string{c.Key}, Group: c.Group, Queue: string(c.Queue), Capacity: c.Capacity, MaxHeld: c.MaxHeld, SubscriberCounts: counts,
			}
			if c.Queue != link.Ring && c.MaxBlock >= 0 {
				sub.BlockAtMost = new(c.MaxBlock)
			}
			listed[c.Endpoint] = len(snapshot.Subscribers)
			snapshot.Subscribers = append(snapshot.Subscribers, sub)
		}
	}
}

func sortSnapshot(s *inspect.Snapshot) {
	byOwner := func(a, b *inspect.Owner) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.PID, b.PID), cmp.Compare(a.Session, b.Session))
	}
	for _, sub := range s.Subscribers {
		slices.Sort(sub.Keys)
	}
	slices.SortFunc(s.Sessions, func(a, b inspect.Session) int { return byOwner(&a.Owner, &b.Owner) })
	slices.SortFunc(s.Publishers, func(a, b inspect.Publisher) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), byOwner(&a.Owner, &b.Owner), cmp.Compare(a.ID, b.ID))
	})
	slices.SortFunc(s.Subscribers, func(a, b inspect.Subscriber) int {
		return cmp.Or(slices.Compare(a.Keys, b.Keys), byOwner(&a.Owner, &b.Owner), cmp.Compare(a.ID, b.ID))
	})
}
