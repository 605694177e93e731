package domain

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// Peer is a session in the domain, possibly the viewer's own. Its methods and
// exported fields are safe for concurrent use.
type Peer struct {
	Who   string
	Local bool

	path    string
	header  header
	offset  int64 // of the first unread record
	claims  declarationSet
	ignored bool // its entry is corrupt, or has been deleted
	denied  bool // its entry was closed to this user at the last attempt
	resumed bool

	aliveAt atomic.Int64 // when DeadLately last asked the kernel
}

// declarationSet keeps the roles apart, since each only ever looks for the other.
type declarationSet map[Role]map[Declaration]bool

func newDeclarationSet() declarationSet { return declarationSet{Publisher: {}, Subscriber: {}} }

// Wake has the peer catch up, if it runs and can be reached.
func (p *Peer) Wake() {
	if conn, err := p.Dial(WakeSocket); err == nil {
		conn.Close()
	}
}

// Dial connects to one of the peer's listeners. The error is [errs.ErrGone] if it has left.
func (p *Peer) Dial(door Socket) (*socket.Conn, error) {
	conn, err := socket.Dial(filepath.Join(p.path, socketNames[door]))
	if errors.Is(err, fs.ErrNotExist) && p.Dead() { // else it is about to enter the domain again
		return nil, errs.ErrGone
	}
	return conn, err
}

// Dead reports whether the kernel says that the peer has gone.
func (p *Peer) Dead() bool { return dead(p.path) }

// DeadCached is Dead for a caller that asks thousands of times, and may be half a second late.
func (p *Peer) DeadCached() bool {
	now := clock.Now()
	if now-p.aliveAt.Load() < int64(time.Second/2) {
		return false
	}
	if p.Dead() {
		return true
	}
	p.aliveAt.Store(now)
	return false
}

// OpenControl maps the peer's board. The error is [errs.ErrGone] if it has left.
func (p *Peer) OpenControl() (*wake.Control, error) {
	board, err := wake.OpenControl(filepath.Join(p.path, bellName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errs.ErrGone
	}
	return board, err
}

// Event is a kind of change.
type Event uint8

// A claim Vanishes when its entry is deleted or unreadable, which does not prove
// that its session is dead.
const (
	Declared Event = iota
	Retracted
	Vanished
)

// Change is something that happened to a claim.
type Change struct {
	Peer *Peer
	Declaration
	Event Event
}

// Catalog is one session's knowledge of the claims that it has looked for, and of others that their sessions have.
type Catalog struct {
	domain *Domain
	own    *SessionDir
	peers  map[string]*Peer
	index  map[Role]Index[Change]
	// Ignoring is told, once, why a live peer's entry cannot be used.
	Ignoring func(err error)
	// Denied says that the last Refresh met an entry that this user may not read.
	// Its permissions can change with no announcement, so refresh from time to time.
	Denied  bool
	resumed []*Peer
}

// NewCatalog returns a view that knows nothing yet.
func NewCatalog(d *Domain, own *SessionDir) *Catalog {
	return &Catalog{
		domain: d, own: own, peers: map[string]*Peer{},
		index: map[Role]Index[Change]{Publisher: {}, Subscriber: {}},
	}
}

// Follow makes Refresh read some entries, by name, whatever they claim.
func (v *Catalog) Follow(names ...string) {
	for _, name := range names {
		if v.peers[name] == nil && filepath.Ext(name) == live {
			path := filepath.Join(v.domain.Path, name)
			v.peers[name] = &Peer{Local: path == v.own.path, path: path}
		}
	}
}

// relevant returns the names of the entries to read: all, or in a large domain those that
// have been read before or are marked with a key that is wanted.
func (v *Catalog) relevant(wanted keySet) ([]string, error) {
	names, found := v.own.find(wanted)
	if !found {
		return v.domain.entries()
	}
	for name, peer := range v.peers {
		if !peer.ignored {
			names = append(names, name)
		}
	}
	names = append(names, filepath.Base(v.own.path))
	slices.Sort(names)
	return slices.Compact(names), nil
}

// TakeResumed returns the peers that have been found in new directories since the last call.
func (v *Catalog) TakeResumed() []*Peer {
	resumed := v.resumed
	v.resumed = nil
	return resumed
}

// SetOwn says that the viewer has a new entry.
func (v *Catalog) SetOwn(e *SessionDir) { v.own = e }

// Candidates returns, as declarations, the claims of one role that were known at the
// last Refresh and may meet key.
func (v *Catalog) Candidates(role Role, key string) iter.Seq[Change] {
	return v.index[role].Candidates(key)
}

// Publishes reports whether a publisher's claim was there at the last Refresh, and its session lives.
func (v *Catalog) Publishes(id uint64, key string) bool {
	for c := range v.Candidates(Publisher, key) {
		if c.ID == id {
			return !c.Peer.DeadCached()
		}
	}
	return false
}

func (v *Catalog) file(changes []Change) {
	for _, c := range changes {
		if c.Event == Declared {
			v.index[c.Role].Add(c.Key, c)
		} else {
			v.index[c.Role].Delete(c.Key, Change{c.Peer, c.Declaration, Declared})
		}
	}
}

// Refresh reads what has changed, and finds at least the claims that some of the viewer's own could meet.
// With none, it finds those that any of its publishers could. After an error the changes returned still
// count, and the next call goes on from there.
func (v *Catalog) Refresh(own ...Declaration) (changes []Change, err error) {
	wanted := keySet{Subscriber: v.own.marked[Publisher]}
	if len(own) > 0 {
		wanted = counterparts(own)
	}
	names, err := v.relevant(wanted)
	if err != nil {
		return nil, err
	}
	defer func() { v.file(changes) }()
	missing := maps.Clone(v.peers)
	v.Follow(names...)
	v.Denied = false
	for _, name := range names {
		peer := v.peers[name]
		if peer == nil {
			continue
		}
		delete(missing, name)
		if peer.ignored {
			continue
		}
		switch err := peer.read(&changes); {
		case err == nil:
			peer.denied = false
			if peer.header.Resumes != "" && !peer.resumed {
				peer.resumed, v.resumed = true, append(v.resumed, peer)
			}
		case errors.Is(err, fs.ErrPermission): // an outsider's entry must not stop the others
			if !peer.denied {
				v.Ignoring(err)
			}
			peer.denied, v.Denied = true, true
		case mayPass(err):
			return changes, err
		default:
			peer.ignored = true
			peer.replace(nil, Vanished, &changes)
			if !errors.Is(err, fs.ErrNotExist) && !dead(peer.path) {
				v.Ignoring(err)
			}
		}
	}
	for name, peer := range missing {
		peer.replace(nil, Vanished, &changes)
		delete(v.peers, name)
	}
	return changes, nil
}

// mayPass reports whether an error is a failed system call that proves nothing
// about the entry it was made on.
func mayPass(err error) bool {
	errno, isSystem := errors.AsType[unix.Errno](err)
	return isSystem && errno != unix.ENOENT && !IsCorrupt(err)
}

func (p *Peer) read(changes *[]Change) error {
	name := filepath.Join(p.path, declarationsName)
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s: not a regular file", name)
	case info.Size() == p.offset:
		return nil
	}
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	if err := p.parse(file, changes); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxLine) }}

func (p *Peer) parse(file io.ReaderAt, changes *[]Change) error {
	lines := readers.Get().(*bufio.Reader)
	defer readers.Put(lines)
	lines.Reset(io.NewSectionReader(file, 0, maxLine))
	var h header
	size, err := decodeLine(lines, &h)
	switch p.header = h; {
	case h.Magic == magic && h.Version != version:
		return fmt.Errorf("%w: session %s uses format version %d and this program version %d; "+
			"build both with one release of samepage, or give each a domain of its own",
			errs.ErrIncompatible, h.who(), h.Version, version)
	case err != nil:
		return err
	case h.Magic != magic:
		return errors.New("not a declarations file")
	}
	if p.Who == "" {
		p.Who = h.who()
	}

	// Past a compaction the records cannot be followed, only compared.
	offset, claims := p.offset, p.claims
	start := max(h.Start, size)
	compacted := offset < start
	if compacted {
		offset, claims = start, newDeclarationSet()
	}
	lines.Reset(io.NewSectionReader(file, offset, math.MaxInt64-offset))
	for {
		var r record
		size, err := decodeLine(lines, &r)
		if errors.Is(err, io.EOF) {
			break
		}
		if err = errors.Join(err, r.check()); err != nil {
			return err
		}
		offset += size
		known := claims[r.Role][r.Declaration]
		event := Declared
		if r.Retracted {
			event = Retracted
			delete(claims[r.Role], r.Declaration)
		} else if claims[r.Role][r.Declaration] = true; len(claims[r.Role]) > MaxDeclarations {
			return errors.New("too many declarations")
		}
		if !compacted && known == r.Retracted {
			*changes = append(*changes, Change{p, r.Declaration, event})
		}
	}
	if compacted {
		p.replace(claims, Retracted, changes)
	}
	p.offset = offset
	return nil
}

func decodeLine(lines *bufio.Reader, into any) (size int64, err error) {
	line, err := lines.ReadSlice('\n')
	if err != nil {
		return 0, err
	}
	return int64(len(line)), json.Unmarshal(line, into)
}

func (p *Peer) replace(claims declarationSet, loss Event, changes *[]Change) {
	note := func(of, without declarationSet, event Event) {
		for role := range of {
			for claim := range of[role] {
				if !without[role][claim] {
					*changes = append(*changes, Change{p, claim, event})
				}
			}
		}
	}
	note(claims, p.claims, Declared)
	note(p.claims, claims, loss)
	p.claims = claims
}
