package domain

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// maxAttempts is far above the number of sweeps that can hit one maker in a row.
const maxAttempts = 1000

// SessionDir is a session's own entry.
type SessionDir struct {
	Control   *wake.Control
	Listeners [socketCount]*socket.Conn
	// Inspectors is the listener for inspectors.
	Inspectors *socket.Conn

	domain *Domain
	path   string
	// lock is apart from the board's descriptor, which goes to peers and would
	// take the lock with it.
	lock *os.File

	number    uint64
	directory *os.File // the domain's, which has the marks
	marked    keySet
	journal
}

// Enter adds an entry for a session of that name.
func (d *Domain) Enter(name string) (e *SessionDir, err error) {
	if err := d.prepare(); err != nil {
		return nil, err
	}
	for range maxAttempts {
		var number uint64
		if number, err = NewID(); err != nil {
			return nil, err
		}
		number %= 1 << numberBits
		e = &SessionDir{domain: d, path: filepath.Join(d.Path, entryID(number)+making), number: number, marked: newKeySet()}
		if err := os.Mkdir(e.path, 0o700); err != nil {
			return nil, err
		}
		if err = e.make(name); err == nil {
			return e, nil
		}
		e.Leave()
		_ = e.closeControl()
		if !errors.Is(err, fs.ErrNotExist) { // else a sweep took it
			break
		}
	}
	return nil, err
}

func (e *SessionDir) make(name string) (err error) {
	fault.At("open/directory-made")
	if err := e.domain.share(e.path); err != nil {
		return err
	}
	// By way of the entry, in case the domain has just been replaced.
	if e.directory, err = os.Open(e.path + "/.."); err != nil {
		return err
	}
	if e.Control, err = wake.CreateControl(e.part(bellName), e.domain.fileMode); err != nil {
		return err
	}
	fault.At("open/bell-made")
	if e.lock, err = os.OpenFile(e.part(bellName), os.O_RDWR, 0); err != nil {
		return err
	}
	if err := e.setLock(unix.F_WRLCK); err != nil {
		return err
	}
	fault.At("open/locked")
	for door, name := range socketNames {
		if e.Listeners[door], err = e.listen(name, socket.Backlog); err != nil {
			return err
		}
		fault.At("open/listening")
	}
	if e.Inspectors, err = e.listen(inquiryName, inquiryBacklog); err != nil {
		return err
	}
	e.journal = journal{header: header{Magic: magic, Version: version, Name: name, PID: os.Getpid()}, claims: map[Declaration]struct{}{}}
	if err := e.rewrite(); err != nil {
		return err
	}
	fault.At("open/whole")
	final := withState(e.path, live)
	if err := os.Rename(e.path, final); err != nil {
		return err
	}
	e.path = final
	fault.At("open/renamed")
	return nil
}

// listen may return a listener beside an error.
func (e *SessionDir) listen(name string, backlog int) (*socket.Conn, error) {
	listener, err := socket.Listen(e.part(name), backlog)
	if err != nil {
		return nil, err
	}
	return listener, os.Chmod(e.part(name), e.domain.fileMode)
}

func (e *SessionDir) part(name string) string { return filepath.Join(e.path, name) }

func (e *SessionDir) setLock(kind int16) error {
	return os.NewSyscallError("fcntl(F_OFD_SETLK)", unix.FcntlFlock(e.lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind}))
}

// Who names the session in messages.
func (e *SessionDir) Who() string { return e.header.who() }

// Intact reports whether peers can still find every part of the entry.
func (e *SessionDir) Intact() bool {
	for _, name := range append([]string{bellName, inquiryName, declarationsName}, socketNames[:]...) {
		if errors.Is(unix.Access(e.part(name), unix.F_OK), unix.ENOENT) {
			return false
		}
	}
	return true
}

// Abandon removes what is left of an entry that is not intact, and returns its claims.
func (e *SessionDir) Abandon() []Declaration {
	remove(e.path)
	e.Inspectors.Close()
	for _, listener := range e.Listeners {
		listener.Shut()
	}
	e.closeFiles()
	return slices.Collect(maps.Keys(e.claims))
}

// Leave removes the entry. The board stays mapped, for the session to close.
func (e *SessionDir) Leave() {
	remove(e.path)
	fault.At("leave/entry-removed")
	for _, listener := range e.Listeners {
		if listener != nil {
			listener.Close()
		}
	}
	fault.At("leave/listener-closed")
	if e.Inspectors != nil {
		e.Inspectors.Close()
	}
	e.closeFiles()
}

func (e *SessionDir) closeFiles() {
	if e.lock != nil {
		_ = e.setLock(unix.F_UNLCK) // a child between fork and exec would keep it
		_ = e.lock.Close()
	}
	fault.At("leave/unlocked")
	if e.file != nil {
		_ = e.file.Close()
	}
	if e.directory != nil {
		_ = e.directory.Close() // a mark that a child keeps only leads to no entry
	}
	e.lock, e.file, e.directory = nil, nil, nil
}

func (e *SessionDir) closeControl() error {
	if e.Control == nil {
		return nil
	}
	return e.Control.Close()
}
