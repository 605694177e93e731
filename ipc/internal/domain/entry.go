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
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wait"
)

// maxAttempts is far above the number of sweeps that can hit one maker in a row.
const maxAttempts = 1000

// Entry is a session's own entry.
type Entry struct {
	Board    *wait.Board
	Listener *socket.Conn
	// Inquiries is the listener for inspectors.
	Inquiries *socket.Conn

	domain *Domain
	path   string
	// lock is apart from the board's descriptor, which goes to peers and would
	// take the lock with it.
	lock *os.File
	journal
}

// Enter adds an entry for a session of that name.
func (d *Domain) Enter(name string) (e *Entry, err error) {
	if err := d.prepare(); err != nil {
		return nil, err
	}
	for range maxAttempts {
		e = &Entry{domain: d, path: filepath.Join(d.Path, fmt.Sprintf("%016x", NewID())+making)}
		if err := os.Mkdir(e.path, 0o700); err != nil {
			return nil, err
		}
		if err = e.make(name); err == nil {
			return e, nil
		}
		e.Leave()
		_ = e.closeBoard()
		if !errors.Is(err, fs.ErrNotExist) { // else a sweep took it
			break
		}
	}
	return nil, err
}

func (e *Entry) make(name string) (err error) {
	fault.At("open/directory-made")
	if err := e.domain.share(e.path); err != nil {
		return err
	}
	if e.Board, err = wait.CreateBoard(e.part(bellName), e.domain.fileMode); err != nil {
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
	if e.Listener, err = socket.Listen(e.part(socketName)); err != nil {
		return err
	}
	fault.At("open/listening")
	if err := os.Chmod(e.part(socketName), e.domain.fileMode); err != nil {
		return err
	}
	if e.Inquiries, err = socket.ListenFor(e.part(inquiryName), inquiryBacklog); err != nil {
		return err
	}
	if err := os.Chmod(e.part(inquiryName), e.domain.fileMode); err != nil {
		return err
	}
	e.journal = journal{header: header{Magic: magic, Version: version, Name: name, PID: os.Getpid()}, claims: map[Claim]struct{}{}}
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

func (e *Entry) part(name string) string { return filepath.Join(e.path, name) }

func (e *Entry) setLock(kind int16) error {
	return os.NewSyscallError("fcntl(F_OFD_SETLK)", unix.FcntlFlock(e.lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind}))
}

// Who names the session in messages.
func (e *Entry) Who() string { return e.header.who() }

// Intact reports whether peers can still find every part of the entry.
func (e *Entry) Intact() bool {
	for _, name := range []string{bellName, socketName, inquiryName, declarationsName} {
		if errors.Is(unix.Access(e.part(name), unix.F_OK), unix.ENOENT) {
			return false
		}
	}
	return true
}

// Abandon removes what is left of an entry that is not intact, and returns its claims.
func (e *Entry) Abandon() []Claim {
	remove(e.path)
	e.Inquiries.Close()
	e.closeFiles()
	return slices.Collect(maps.Keys(e.claims))
}

// Leave removes the entry. The board stays mapped, for the session to close.
func (e *Entry) Leave() {
	remove(e.path)
	fault.At("leave/entry-removed")
	if e.Listener != nil {
		e.Listener.Close()
	}
	fault.At("leave/listener-closed")
	if e.Inquiries != nil {
		e.Inquiries.Close()
	}
	e.closeFiles()
}

func (e *Entry) closeFiles() {
	if e.lock != nil {
		_ = e.setLock(unix.F_UNLCK) // a child between fork and exec would keep it
		_ = e.lock.Close()
	}
	fault.At("leave/unlocked")
	if e.file != nil {
		_ = e.file.Close()
	}
	e.lock, e.file = nil, nil
}

func (e *Entry) closeBoard() error {
	if e.Board == nil {
		return nil
	}
	return e.Board.Close()
}
