package domain

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// The files in a session's directory, beside those in socketNames.
const (
	controlName      = "bell"
	inspectorsName   = "inquiries"
	declarationsName = "declarations"
)

// Socket is one of the sockets on which a session listens for peers. Each has a backlog of its
// own, so that what a stopped session can do without never keeps out what it cannot.
type Socket int

// The sockets.
const (
	LinkSocket Socket = iota // for links, other than those of Rings
	RingSocket               // for the links of Rings
	WakeSocket               // a connection only wakes the session
	socketCount
)

var socketNames = [socketCount]string{"socket", "rings", "wakeups"}

// SocketFor returns the socket by which a kind of link comes.
func SocketFor(kind link.Kind) Socket {
	if kind == link.Ring {
		return RingSocket
	}
	return LinkSocket
}

// inspectorBacklog is how many inspectors can wait for one session. They have a socket of
// their own, so that those who gave up on a stopped session take no publisher's place.
const inspectorBacklog = 16

// SessionDir is a session's own directory in its domain.
type SessionDir struct {
	Control    *wake.Control
	Listeners  [socketCount]*socket.Conn
	Inspectors *socket.Conn // the listener for inspectors

	domain *Domain
	path   string
	// liveness holds the lock that says that the session lives. It is not the control block's
	// own descriptor, which goes to peers and would take the lock with it.
	liveness *os.File
	keyLocks keyLocks
	journal  journal
}

// maxAttempts is far above the number of sweeps that can hit one maker in a row.
const maxAttempts = 1000

// Enter makes a directory for a session of that name, with no declarations.
func (d *Domain) Enter(name string) (*SessionDir, error) {
	err := d.prepare()
	if err != nil {
		return nil, err
	}
	for range maxAttempts {
		s, errMake := d.makeEmptyDir()
		if errMake != nil {
			return nil, errMake
		}
		err = s.fill(name)
		if err == nil {
			return s, nil
		}
		s.Leave()
		_ = s.closeControl()
		if !errors.Is(err, fs.ErrNotExist) { // else a sweep took it
			break
		}
	}
	return nil, err
}

func (d *Domain) makeEmptyDir() (*SessionDir, error) {
	number, err := NewID()
	if err != nil {
		return nil, err
	}
	number %= 1 << numberBits
	s := &SessionDir{
		domain:   d,
		path:     filepath.Join(d.Path, sessionID(number)+newSuffix),
		keyLocks: keyLocks{number: number, held: newKeySet()},
	}
	return s, os.Mkdir(s.path, 0o700)
}

// fill makes the files, and only then gives the directory the name under which peers look.
func (s *SessionDir) fill(name string) (err error) {
	fault.At("open/directory-made")
	if err := s.domain.share(s.path); err != nil {
		return err
	}
	// By way of the new directory, in case the domain has just been replaced.
	s.keyLocks.domain, err = os.Open(s.path + "/..")
	if err != nil {
		return err
	}
	if err := s.makeControl(); err != nil {
		return err
	}
	if err := s.makeListeners(); err != nil {
		return err
	}
	s.journal = journal{
		header: header{Magic: magic, Version: Version, Name: name, PID: os.Getpid()},
		live:   map[Declaration]struct{}{},
	}
	if err := s.rewriteJournal(); err != nil {
		return err
	}
	fault.At("open/whole")
	final := withSuffix(s.path, liveSuffix)
	if err := os.Rename(s.path, final); err != nil {
		return err
	}
	s.path = final
	fault.At("open/renamed")
	return nil
}

// makeControl makes the control block, and takes the lock on its file.
func (s *SessionDir) makeControl() (err error) {
	s.Control, err = wake.CreateControl(s.file(controlName), s.domain.fileMode)
	if err != nil {
		return err
	}
	fault.At("open/bell-made")
	s.liveness, err = os.OpenFile(s.file(controlName), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	if err := setLock(s.liveness, unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return err
	}
	fault.At("open/locked")
	return nil
}

func (s *SessionDir) makeListeners() (err error) {
	for kind, name := range socketNames {
		s.Listeners[kind], err = s.listen(name, socket.Backlog)
		if err != nil {
			return err
		}
		fault.At("open/listening")
	}
	s.Inspectors, err = s.listen(inspectorsName, inspectorBacklog)
	return err
}

// listen makes one listener. It may return that beside an error, for Leave to close.
func (s *SessionDir) listen(name string, backlog int) (*socket.Conn, error) {
	listener, err := socket.Listen(s.file(name), backlog)
	if err != nil {
		return nil, err
	}
	return listener, os.Chmod(s.file(name), s.domain.fileMode)
}

func (s *SessionDir) file(name string) string { return filepath.Join(s.path, name) }

// setLock takes or drops a lock that belongs to the open file, and so goes when its process dies.
func setLock(file *os.File, lock unix.Flock_t) error {
	return os.NewSyscallError("fcntl(F_OFD_SETLK)", unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &lock))
}

// Who names the session in messages.
func (s *SessionDir) Who() string { return s.journal.header.who() }

// Declare writes declarations where peers can read them. It passes over those that are there already.
func (s *SessionDir) Declare(declarations ...Declaration) error {
	declarations = slices.DeleteFunc(slices.Clone(declarations), s.journal.has)
	if len(s.journal.live)+len(declarations) > MaxDeclarations {
		return fmt.Errorf("%w: a session declares at most %d key expressions", errs.ErrShortage, MaxDeclarations)
	}
	if err := s.keyLocks.cover(declarations); err != nil {
		return err
	}
	return s.writeError(s.journal.declare(declarations))
}

// Retract undoes Declare. It needs no space on the file system.
func (s *SessionDir) Retract(declarations ...Declaration) error {
	declarations = slices.DeleteFunc(slices.Clone(declarations), func(d Declaration) bool { return !s.journal.has(d) })
	if err := s.journal.retract(declarations); err != nil {
		return s.writeError(err)
	}
	// A new file in place of a deleted one would keep the session from entering again.
	if s.journal.needsCompaction() && s.Intact() {
		_ = s.rewriteJournal() // the old file stays good
	}
	return nil
}

func (s *SessionDir) writeError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("writing to the domain %s: %w", s.domain.Path, err)
}

func (s *SessionDir) rewriteJournal() error {
	return s.journal.rewrite(s.file(declarationsName), s.domain.fileMode)
}

// Intact reports whether peers can still find every file of the directory.
func (s *SessionDir) Intact() bool {
	for _, name := range append([]string{controlName, inspectorsName, declarationsName}, socketNames[:]...) {
		if errors.Is(unix.Access(s.file(name), unix.F_OK), unix.ENOENT) {
			return false
		}
	}
	return true
}

// Abandon removes what is left of a directory that is not intact, and returns its declarations.
// The connections that wait at its listeners can still be accepted.
func (s *SessionDir) Abandon() []Declaration {
	remove(s.path)
	s.Inspectors.Close()
	for _, listener := range s.Listeners {
		listener.Shut()
	}
	s.closeFiles()
	return slices.Collect(maps.Keys(s.journal.live))
}

// Resume gives a new directory the declarations of an abandoned one. In the same step it names
// the session's first directory, so that a reader knows the declarations to be complete, and
// can tell which were retracted while it could not see that.
func (s *SessionDir) Resume(first *SessionDir, declarations []Declaration) error {
	if s.journal.header.Resumes != "" {
		return nil
	}
	if err := s.keyLocks.inherit(first.keyLocks.held); err != nil {
		return err
	}
	empty := s.journal
	s.journal.header.Resumes = filepath.Base(first.path)
	s.journal.replaceLive(declarations)
	err := s.rewriteJournal()
	if err != nil {
		s.journal = empty
	}
	return err
}

// Leave removes the directory. The control block stays mapped, for the session to close.
func (s *SessionDir) Leave() {
	remove(s.path)
	fault.At("leave/entry-removed")
	for _, listener := range s.Listeners {
		if listener != nil {
			listener.Close()
		}
	}
	fault.At("leave/listener-closed")
	if s.Inspectors != nil {
		s.Inspectors.Close()
	}
	s.closeFiles()
}

func (s *SessionDir) closeFiles() {
	if s.liveness != nil {
		_ = setLock(s.liveness, unix.Flock_t{Type: unix.F_UNLCK}) // a child between fork and exec would keep it
		_ = s.liveness.Close()
		s.liveness = nil
	}
	fault.At("leave/unlocked")
	s.journal.close()
	s.keyLocks.close()
}

func (s *SessionDir) closeControl() error {
	if s.Control == nil {
		return nil
	}
	return s.Control.Close()
}
