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
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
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

// askAgainAfter paces the requests to a session that is busy, short of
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
		return nil, argument.ErrNilContext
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
	socket.GrowDescriptorTable(len(listings))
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
	owner        inspect.Owner
	declarations []domain.Declaration
	report       report.Report
	reported     time.Time
	state        inspect.State
	dead         bool
	err          error
}

// run reads the session's declarations and asks it for its counts.
func (v *visit) run(ctx context.Context, cfg InspectConfig) {
	v.owner.Session = v.ID
	v.state = inspect.NotAsked
	v.owner.Name, v.owner.PID, v.declarations, v.err = v.Declarations()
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

// ask requests the session's report, until one comes, the session dies or the time is up.
func (v *visit) ask(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	v.state = inspect.NotResponding
	for ctx.Err() == nil {
		r, err := v.requestReport(ctx)
		switch {
		case err == nil:
			v.report = r
			v.reported = time.Now()
			v.state = inspect.Responding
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

func (v *visit) requestReport(ctx context.Context) (report.Report, error) {
	conn, err := v.RequestReport()
	if err != nil {
		return report.Report{}, err
	}
	defer conn.Close()
	if err := conn.Await(ctx); err != nil {
		return report.Report{}, err
	}
	return report.Receive(conn)
}

// unanswered reports whether an error only means that no report has come.
func unanswered(err error) bool {
	return errs.IsAny(err, socket.ErrNothing, io.EOF, errs.ErrGone, fs.ErrNotExist, unix.EAGAIN)
}

var localities = map[Locality]inspect.Locality{
	Anywhere: inspect.Anywhere, SessionLocal: inspect.SessionLocal, Remote: inspect.Remote,
}

// addTo adds the session to a snapshot, with its publishers and subscribers. It lists only what
// the session has declared, whatever its report says. One that the report lacks has closed since.
func (v *visit) addTo(snapshot *inspect.Snapshot) {
	session := inspect.Session{Owner: v.owner, State: v.state}
	if v.err != nil {
		session.Problem = v.err.Error()
	}
	snapshot.Sessions = append(snapshot.Sessions, session)

	subscriberKeys := map[domain.Endpoint][]string{}
	for _, d := range v.declarations {
		if d.Role == domain.Subscriber {
			subscriberKeys[d.Endpoint] = append(subscriberKeys[d.Endpoint], d.Key)
		} else if p, open := v.publisher(d); open {
			snapshot.Publishers = append(snapshot.Publishers, p)
		}
	}
	for endpoint, keys := range subscriberKeys {
		if s, open := v.subscriber(endpoint, keys); open {
			snapshot.Subscribers = append(snapshot.Subscribers, s)
		}
	}
}

func (v *visit) endpoint(e domain.Endpoint) inspect.Endpoint {
	return inspect.Endpoint{ID: inspect.ID(e.ID), Owner: v.owner, Locality: localities[Locality(e.Locality)], Reported: v.reported}
}

func (v *visit) publisher(d domain.Declaration) (p inspect.Publisher, open bool) {
	p = inspect.Publisher{Endpoint: v.endpoint(d.Endpoint), Key: d.Key, Put: d.AnyKey, RequireGroup: d.Group}
	counts, reported := v.report.Publishers[p.ID]
	p.PublisherCounts = counts
	return p, reported || !p.Responding()
}

func (v *visit) subscriber(e domain.Endpoint, keys []string) (s inspect.Subscriber, open bool) {
	s = inspect.Subscriber{
		Endpoint: v.endpoint(e),
		Keys:     keys,
		Group:    e.Group,
		Queue:    string(e.Queue),
		Capacity: e.Capacity,
		MaxHeld:  e.MaxHeld,
	}
	if e.Queue != link.Ring && e.MaxBlock >= 0 {
		s.BlockAtMost = new(e.MaxBlock)
	}
	counts, reported := v.report.Subscribers[s.ID]
	s.SubscriberCounts = counts
	return s, reported || !s.Responding()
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
