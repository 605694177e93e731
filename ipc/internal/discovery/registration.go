package discovery

import (
	"errors"
	"slices"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// registration keeps a session's directory in the domain, with its declarations.
//
// systemd's RemoveIPC and cleaners of temporary files delete the directories of live sessions.
// Links do not depend on them, but new peers do, so the session then makes another.
type registration struct {
	node *Node
	// dirs is every directory that the session has had. Only the last is in the domain,
	// but peers go on using the control blocks of the others.
	dirs     []*domain.SessionDir
	hasRings bool // the session has declared a Ring

	restoring     bool                 // the last directory has yet to take over from a deleted one
	toRestore     []domain.Declaration // what it takes over
	failureLogged bool
}

func (r *registration) current() *domain.SessionDir { return r.dirs[len(r.dirs)-1] }

// enter makes a new directory, without declarations.
func (r *registration) enter() (*domain.SessionDir, error) {
	dir, err := r.node.domain.Enter(r.node.config.Name)
	if err != nil {
		return nil, err
	}
	if err := r.connect(dir); err != nil {
		dir.Leave()
		return nil, errors.Join(err, dir.Control.Close())
	}
	link.RegisterControl(dir.Control)
	r.dirs = append(r.dirs, dir)
	r.heartbeat()
	return dir, nil
}

// connect listens on a new directory's sockets, and gives each subscriber a record in its control block.
func (r *registration) connect(dir *domain.SessionDir) error {
	n := r.node
	if err := n.poller.Watch(dir.Inspectors, func(bool) { n.responder.start() }); err != nil {
		return err
	}
	for _, listener := range dir.Listeners {
		if err := n.poller.Watch(listener, func(bool) { n.acceptor.accept() }); err != nil {
			return err
		}
	}
	counters := map[*Subscription]wake.MissCounter{}
	for _, s := range n.subscriptions {
		counter, err := dir.Control.AddSubscriber(s.endpoint.Waiter, s.endpoint.ID)
		if err != nil {
			return err
		}
		if s.withdrawn {
			dir.Control.SetAccepting(s.endpoint.Waiter, 0)
		}
		counters[s] = counter
	}
	for s, counter := range counters { // only now, since a failure unmaps them
		s.Waiter.Update(func() { s.misses.add(counter) })
	}
	return nil
}

// addSubscriber gives a new subscriber a record in each control block. That must precede its first declaration.
func (r *registration) addSubscriber(s *Subscription) error {
	for _, dir := range r.dirs {
		counter, err := dir.Control.AddSubscriber(s.endpoint.Waiter, s.endpoint.ID)
		if err != nil {
			return err
		}
		s.misses.add(counter)
	}
	if s.endpoint.Queue == link.Ring {
		r.hasRings = true
		r.heartbeat()
	}
	return nil
}

// setAccepting tells publishers whether a subscriber will accept the links that they send.
func (r *registration) setAccepting(s *Subscription, accepting bool) {
	var id uint64
	if accepting {
		id = s.endpoint.ID
	}
	for _, dir := range r.dirs {
		dir.Control.SetAccepting(s.endpoint.Waiter, id)
	}
}

// heartbeat tells publishers that the session runs, and how many more links its Rings can take.
func (r *registration) heartbeat() {
	for _, dir := range r.dirs {
		if r.hasRings {
			link.AdvertiseRingLinks(dir.Control)
		}
		dir.Control.Heartbeat()
	}
}

// declare writes a declaration where peers can read it.
func (r *registration) declare(d domain.Declaration) error {
	if err := r.restore(); err != nil {
		return err
	}
	return r.current().Declare(d)
}

// retract undoes declare.
func (r *registration) retract(declarations []domain.Declaration) error {
	r.toRestore = slices.DeleteFunc(r.toRestore, func(d domain.Declaration) bool { return slices.Contains(declarations, d) })
	return r.current().Retract(declarations...)
}

// check calls restore, and logs the first of a row of failures.
func (r *registration) check() {
	err := r.restore()
	if err != nil && !r.failureLogged {
		r.node.config.Warn("ipc: cannot enter the domain again, and will keep trying", "dir", r.node.domain.Path, "cause", err)
	}
	r.failureLogged = err != nil
}

// restore enters the domain again, with the same declarations, if any part of the session's
// directory has been deleted. After a failure, the next call goes on from there.
func (r *registration) restore() error {
	if !r.current().Intact() {
		if err := r.replaceDir(); err != nil {
			return err
		}
	}
	if !r.restoring {
		return nil
	}
	if err := r.current().Resume(r.dirs[0], r.toRestore); err != nil {
		return err
	}
	fault.At("reenter/declared")
	subscribers := slices.DeleteFunc(slices.Clone(r.toRestore), func(d domain.Declaration) bool { return d.Role != domain.Subscriber })
	if err := errors.Join(r.node.refresh(), r.node.announce(subscribers, hangUp)); err != nil {
		return err
	}
	r.toRestore = nil
	r.restoring = false
	return nil
}

func (r *registration) replaceDir() error {
	n, old := r.node, r.current()
	dir, err := r.enter()
	if err != nil {
		return err
	}
	n.config.Warn("ipc: the session's entry was deleted, so it has entered the domain again", "dir", n.domain.Path)
	fault.At("reenter/entered")
	n.hub.Add(dir.Control)
	n.catalog.SetOwn(dir)
	r.toRestore = append(r.toRestore, old.Abandon()...)
	r.restoring = true
	n.acceptor.accept() // the last connections that came to the old one
	return nil
}

// leave removes the session from the domain. Its control blocks stay mapped until close.
func (r *registration) leave() {
	for _, dir := range r.dirs {
		dir.Leave()
	}
}

// close unmaps the control blocks, once nothing else runs. It needs no lock.
func (r *registration) close() (err error) {
	for _, dir := range r.dirs {
		link.UnregisterControl(dir.Control)
		err = errors.Join(err, dir.Control.Close())
	}
	return err
}
