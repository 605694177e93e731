// Package domain is the directory in which sessions find each other.
//
// Each session has an entry: a directory with its declarations, its bell and
// its socket. The session holds a lock on the bell for as long as it lives, and
// an entry whose lock is free may be swept away by anyone.
package domain

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/shm"
)

// An entry's name is its ID and one of these.
const (
	making = ".new"
	live   = ".session"
	swept  = ".old"
)

// The parts of an entry.
const (
	bellName         = "bell"
	inquiryName      = "inquiries"
	declarationsName = "declarations"
)

// Socket is one of an entry's listeners. Each has a backlog of its own, so that what a stopped
// session can do without never keeps out what it cannot.
type Socket int

// The doors.
const (
	LinkSocket Socket = iota // other than those of Rings
	RingSocket
	WakeSocket
	socketCount
)

var socketNames = [socketCount]string{"socket", "rings", "wakeups"}

// SocketFor returns the one by which a kind of link comes.
func SocketFor(kind link.Kind) Socket {
	if kind == link.Ring {
		return RingSocket
	}
	return LinkSocket
}

// isEntry keeps sweeping away from anything else that is in the directory.
func isEntry(name string) bool {
	state := filepath.Ext(name)
	id := strings.TrimSuffix(name, state)
	return (state == live || state == making || state == swept) && len(id) == 16 && strings.Trim(id, "0123456789abcdef") == ""
}

// Domain is a directory of entries.
type Domain struct {
	Path      string
	isDefault bool
	// A domain that its group can write is shared with that group.
	group             int
	dirMode, fileMode fs.FileMode
}

// Open checks the directory at path, or the default one if path is empty, and
// creates it if it is missing.
func Open(path string) (*Domain, error) {
	d, err := locate(path)
	if err != nil {
		return nil, err
	}
	return d, d.prepare()
}

func locate(path string) (d *Domain, err error) {
	d = &Domain{Path: cmp.Or(path, os.Getenv("SAMEPAGE_DIR")), group: -1, dirMode: 0o700, fileMode: 0o600}
	if d.isDefault = d.Path == ""; d.isDefault {
		d.Path = fmt.Sprintf("/dev/shm/samepage-%d", os.Geteuid())
	}
	d.Path, err = filepath.Abs(d.Path)
	return d, err
}

// prepare makes the directory if it is missing. If it was there before, and
// shared, it is shared again.
func (d *Domain) prepare() error {
	if err := d.check(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(d.Path, 0o700); err != nil {
		return err
	}
	_ = d.share(d.Path) // another session may have made it first
	return d.check()
}

// check refuses a directory that cannot be trusted, and notes whether it is shared.
func (d *Domain) check() error {
	stat := os.Stat
	if d.isDefault {
		stat = os.Lstat
	}
	info, err := stat(d.Path)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	switch {
	case d.isDefault && !ownDirectory(info):
		// Anyone can plant that name in /dev/shm, and would then hear everything.
		return fmt.Errorf("%w: %s is a symbolic link or belongs to another user; "+
			"remove it, or choose a directory with SAMEPAGE_DIR", fs.ErrPermission, d.Path)
	case !info.IsDir():
		return &os.PathError{Op: "open", Path: d.Path, Err: unix.ENOTDIR}
	case info.Mode()&0o070 == 0o070:
		d.group, d.dirMode, d.fileMode = int(owner.Gid), 0o770|fs.ModeSetgid, 0o660
	}
	return nil
}

func ownDirectory(info fs.FileInfo) bool {
	return info.IsDir() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// planted reports whether the default directory is no longer this user's, as can
// happen once it has been deleted.
func (d *Domain) planted() bool {
	if !d.isDefault {
		return false
	}
	info, err := os.Lstat(d.Path)
	return err == nil && !ownDirectory(info)
}

// share gives a new directory the domain's group and mode, whatever the umask.
// If this user is not in that group, it stays private.
func (d *Domain) share(dir string) error {
	if d.group >= 0 && os.Chown(dir, -1, d.group) != nil {
		return os.Chmod(dir, 0o700)
	}
	return os.Chmod(dir, d.dirMode)
}

// entries lists the names of all entries, in any state.
func (d *Domain) entries() ([]string, error) {
	found, err := os.ReadDir(d.Path)
	if errors.Is(err, fs.ErrNotExist) || d.planted() {
		return nil, nil
	}
	names := make([]string, 0, len(found))
	for _, entry := range found {
		if entry.IsDir() && isEntry(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Sweep removes the entries of dead sessions, as far as it may, and returns the names of some others.
// It starts at random and ends at many live ones in a row, so a large domain takes several sweeps.
func (d *Domain) Sweep() (alive []string) {
	names, _ := d.entries()
	start := rand.IntN(max(len(names), 1))
	for i := 0; i < len(names) && len(alive) < fewEntries; i++ {
		name := names[(start+i)%len(names)]
		if path := filepath.Join(d.Path, name); filepath.Ext(name) == swept || dead(path) {
			fault.At("sweep/found-dead")
			remove(path)
			alive = alive[:0]
		} else {
			alive = append(alive, name)
		}
	}
	return alive
}

// dead reports whether the kernel says that nobody holds an entry. One that is
// still being made counts as dead; its maker then starts again.
func dead(entry string) bool {
	fd, err := unix.Open(filepath.Join(entry, bellName), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return errors.Is(err, unix.ENOENT)
	}
	defer unix.Close(fd) //nolint:errcheck // only probed
	probe := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &probe) == nil && probe.Type == unix.F_UNLCK
}

// remove renames before it deletes, so that an entry is whole or absent, and so
// that it cannot take parts from one whose maker has just renamed it in.
func remove(entry string) {
	trash := withState(entry, swept)
	_ = unix.Rename(entry, trash)
	fault.At("sweep/renamed")
	_ = os.RemoveAll(trash) // what is left, the next sweep takes
}

func withState(entry, state string) string {
	return entry[:len(entry)-len(filepath.Ext(entry))] + state
}

// IsCorrupt reports whether err proves that a peer made or sent what no session
// would. Apart from the peer's death, nothing else is a reason to give up on it.
func IsCorrupt(err error) bool {
	return errs.IsAny(err, socket.ErrMalformed, shm.ErrFormat, shm.ErrVersion,
		// A part of its entry is the wrong kind of file.
		unix.EPROTOTYPE, unix.EISDIR, unix.ENOTDIR, unix.ELOOP, unix.ENXIO)
}
