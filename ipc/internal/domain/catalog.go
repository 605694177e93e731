package domain

import (
	"errors"
	"io/fs"
	"iter"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Event is a kind of change to a declaration.
type Event uint8

// The events.
const (
	Declared Event = iota
	Retracted
	// Vanished means that the peer's directory was deleted or cannot be read, which does not prove the peer dead.
	Vanished
)

// Change is something that happened to one of a peer's declarations.
type Change struct {
	Peer *Peer
	Declaration
	Event Event
}

// Catalog is one session's copy of the declarations in its domain. In a large domain it has
// only those of the sessions that were found under some key that it has looked for.
type Catalog struct {
	// Ignoring is told, once, why a live peer's directory cannot be used.
	Ignoring func(err error)
	// Denied says that the last Refresh met a directory that this user may not read.
	// Its permissions can change with no announcement, so refresh from time to time.
	Denied bool

	domain  *Domain
	own     *SessionDir
	peers   map[string]*Peer // by the name of their directory
	index   map[Role]Index[Change]
	resumed []*Peer
}

// NewCatalog returns a catalog that knows nothing yet.
func NewCatalog(d *Domain, own *SessionDir) *Catalog {
	return &Catalog{
		domain: d,
		own:    own,
		peers:  map[string]*Peer{},
		index:  map[Role]Index[Change]{Publisher: {}, Subscriber: {}},
	}
}

// SetOwn says that the catalog's session has a new directory.
func (c *Catalog) SetOwn(own *SessionDir) { c.own = own }

// Follow makes Refresh read some directories, by name, whatever they declare.
func (c *Catalog) Follow(names ...string) {
	for _, name := range names {
		if c.peers[name] == nil && filepath.Ext(name) == liveSuffix {
			path := filepath.Join(c.domain.Path, name)
			c.peers[name] = &Peer{Local: path == c.own.path, path: path}
		}
	}
}

// Candidates returns the declarations of one role that were known at the last Refresh and
// may meet a key expression. Each comes as the change that made it.
func (c *Catalog) Candidates(role Role, key string) iter.Seq[Change] {
	return c.index[role].Candidates(key)
}

// Publishes reports whether a publisher was declared at the last Refresh, and its session lives.
func (c *Catalog) Publishes(id uint64, key string) bool {
	for candidate := range c.Candidates(Publisher, key) {
		if candidate.ID == id {
			return !candidate.Peer.DeadCached()
		}
	}
	return false
}

// TakeResumed returns the peers that have been found in new directories since the last call.
func (c *Catalog) TakeResumed() []*Peer {
	resumed := c.resumed
	c.resumed = nil
	return resumed
}

// Refresh reads what has changed, and finds at least the declarations that some of the session's own
// could meet. With none given, it finds those that any of its publishers could. After an error the
// changes returned still count, and the next call goes on from there.
func (c *Catalog) Refresh(own ...Declaration) (changes []Change, err error) {
	wanted := keySet{Subscriber: c.own.keyLocks.held[Publisher]}
	if len(own) > 0 {
		wanted = counterparts(own)
	}
	names, err := c.directoriesToRead(wanted)
	if err != nil {
		return nil, err
	}
	defer func() { c.updateIndex(changes) }()

	gone := maps.Clone(c.peers)
	c.Follow(names...)
	c.Denied = false
	for _, name := range names {
		delete(gone, name)
		peer := c.peers[name]
		if peer == nil || peer.ignored {
			continue
		}
		if err := c.readPeer(peer, &changes); err != nil {
			return changes, err
		}
	}
	for name, peer := range gone {
		peer.replace(nil, Vanished, &changes)
		delete(c.peers, name)
	}
	return changes, nil
}

// directoriesToRead returns the names of all session directories, or in a large domain of
// those that have been read before or have locked a key that is wanted.
func (c *Catalog) directoriesToRead(wanted keySet) ([]string, error) {
	names, ok := c.own.keyLocks.search(wanted)
	if !ok {
		return c.domain.list()
	}
	for name, peer := range c.peers {
		if !peer.ignored {
			names = append(names, name)
		}
	}
	names = append(names, filepath.Base(c.own.path))
	slices.Sort(names)
	return slices.Compact(names), nil
}

// readPeer appends one peer's changes. It returns only errors that may pass. A directory
// that is closed, corrupt or deleted must not keep a session from the others.
func (c *Catalog) readPeer(peer *Peer, changes *[]Change) error {
	switch err := peer.read(changes); {
	case err == nil:
		peer.denied = false
		if peer.header.Resumes != "" && !peer.resumed {
			peer.resumed = true
			c.resumed = append(c.resumed, peer)
		}
	case errors.Is(err, fs.ErrPermission):
		if !peer.denied {
			c.Ignoring(err)
		}
		peer.denied = true
		c.Denied = true
	case mayPass(err):
		return err
	default:
		peer.ignored = true
		peer.replace(nil, Vanished, changes)
		if !errors.Is(err, fs.ErrNotExist) && !peer.Dead() {
			c.Ignoring(err)
		}
	}
	return nil
}

// mayPass reports whether an error is a failed system call that proves nothing
// about the directory it was made on.
func mayPass(err error) bool {
	errno, isSystem := errors.AsType[unix.Errno](err)
	return isSystem && errno != unix.ENOENT && !IsCorrupt(err)
}

func (c *Catalog) updateIndex(changes []Change) {
	for _, change := range changes {
		if change.Event == Declared {
			c.index[change.Role].Add(change.Key, change)
		} else {
			c.index[change.Role].Delete(change.Key, Change{change.Peer, change.Declaration, Declared})
		}
	}
}
