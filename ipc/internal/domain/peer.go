package domain

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// Peer is a session in the domain as another sees it, or as it sees itself. Its exported fields,
// and the methods that reach the session, are safe for concurrent use.
type Peer struct {
	Who   string // its name and process, for messages
	Local bool   // it is the session that looks

	path         string
	header       header
	offset       int64 // of the first unread record
	declarations declarationSet
	ignored      bool // its directory is corrupt, or has been deleted
	denied       bool // its directory was closed to this user at the last attempt
	resumed      bool // the catalog has reported that this directory succeeds another

	aliveAt atomic.Int64 // when DeadCached last asked the kernel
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

// Dial connects to one of the peer's sockets. The error is [errs.ErrGone] if it has left.
func (p *Peer) Dial(kind Socket) (*socket.Conn, error) {
	conn, err := socket.Dial(filepath.Join(p.path, socketNames[kind]))
	if errors.Is(err, fs.ErrNotExist) && p.Dead() { // else it is about to enter the domain again
		return nil, errs.ErrGone
	}
	return conn, err
}

// OpenControl maps the peer's control block. The error is [errs.ErrGone] if it has left.
func (p *Peer) OpenControl() (*wake.Control, error) {
	control, err := wake.OpenControl(filepath.Join(p.path, controlName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errs.ErrGone
	}
	return control, err
}

// Dead reports whether the kernel says that the peer has gone.
func (p *Peer) Dead() bool { return isDead(p.path) }

// DeadCached is Dead for a caller that asks thousands of times. It may be half a second late.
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

// Succeeds reports whether p is a later directory of the session that had old.
func (p *Peer) Succeeds(old *Peer) bool {
	return p.header.Resumes == cmp.Or(old.header.Resumes, filepath.Base(old.path))
}

// Has reports whether the peer had a declaration at the last refresh.
func (p *Peer) Has(d Declaration) bool { return p.declarations[d.Role][d] }

// read appends what has changed in the peer's declarations file since the last call.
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

var lineReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxLine) }}

func (p *Peer) parse(file io.ReaderAt, changes *[]Change) error {
	lines := lineReaders.Get().(*bufio.Reader)
	defer lineReaders.Put(lines)
	lines.Reset(io.NewSectionReader(file, 0, maxLine))
	start, err := p.parseHeader(lines)
	if err != nil {
		return err
	}

	// Past a compaction the records cannot be followed. They are read afresh, and compared.
	offset, declarations := p.offset, p.declarations
	compacted := offset < start
	if compacted {
		offset, declarations = start, newDeclarationSet()
	}
	lines.Reset(io.NewSectionReader(file, offset, math.MaxInt64-offset))
	for {
		var r record
		size, err := decodeLine(lines, &r)
		if errors.Is(err, io.EOF) {
			break
		}
		if err := errors.Join(err, r.check()); err != nil {
			return err
		}
		offset += size
		event, changed := declarations.apply(r)
		if len(declarations[r.Role]) > MaxDeclarations {
			return errors.New("too many declarations")
		}
		if changed && !compacted {
			*changes = append(*changes, Change{p, r.Declaration, event})
		}
	}
	if compacted {
		p.replace(declarations, Retracted, changes)
	}
	p.offset = offset
	return nil
}

// parseHeader checks the first line, and returns where the records start.
func (p *Peer) parseHeader(lines *bufio.Reader) (start int64, err error) {
	var h header
	size, err := decodeLine(lines, &h)
	p.header = h // an inspector shows the name even beside an error
	switch {
	case h.Magic == magic && h.Version != Version:
		return 0, fmt.Errorf("%w: session %s uses format version %d and this program version %d; "+
			"build both with one release of samepage, or give each a domain of its own",
			errs.ErrIncompatible, h.who(), h.Version, Version)
	case err != nil:
		return 0, err
	case h.Magic != magic:
		return 0, errors.New("not a declarations file")
	}
	if p.Who == "" {
		p.Who = h.who()
	}
	return max(h.Start, size), nil
}

func decodeLine(lines *bufio.Reader, into any) (size int64, err error) {
	line, err := lines.ReadSlice('\n')
	if err != nil {
		return 0, err
	}
	return int64(len(line)), json.Unmarshal(line, into)
}

// apply adds or removes a record's declaration, and reports whether that changed the set.
func (s declarationSet) apply(r record) (event Event, changed bool) {
	known := s[r.Role][r.Declaration]
	if r.Retracted {
		delete(s[r.Role], r.Declaration)
		return Retracted, known
	}
	s[r.Role][r.Declaration] = true
	return Declared, !known
}

// replace sets all the peer's declarations at once, and appends the differences. Those that
// have gone get the event loss.
func (p *Peer) replace(declarations declarationSet, loss Event, changes *[]Change) {
	appendDifference := func(from, without declarationSet, event Event) {
		for role := range from {
			for d := range from[role] {
				if !without[role][d] {
					*changes = append(*changes, Change{p, d, event})
				}
			}
		}
	}
	appendDifference(declarations, p.declarations, Declared)
	appendDifference(p.declarations, declarations, loss)
	p.declarations = declarations
}
