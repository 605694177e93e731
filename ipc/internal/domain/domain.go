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
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/shm"
)

// The name of a session's directory is its ID and one of these suffixes.
const (
	newSuffix   = ".new"     // it is being made
	liveSuffix  = ".session" // it is complete
	trashSuffix = ".old"     // it is being removed
)

// isSessionDir reports whether a name is a session directory's. Sweeping leaves anything else alone.
func isSessionDir(name string) bool {
	suffix := filepath.Ext(name)
	id := strings.TrimSuffix(name, suffix)
	hasSuffix := suffix == liveSuffix || suffix == newSuffix || suffix == trashSuffix
	return hasSuffix && len(id) == 16 && strings.Trim(id, "0123456789abcdef") == ""
}

func withSuffix(path, suffix string) string {
	return strings.TrimSuffix(path, filepath.Ext(path)) + suffix
}

// Domain is a directory of sessions' directories.
type Domain struct {
	Path      string
	isDefault bool
	// A domain that its group can write is shared with that group. Otherwise group is -1.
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

// Path returns the directory that [Open] would open.
func Path(path string) (string, error) {
	d, err := locate(path)
	return d.Path, err
}

// locate resolves a domain's path, and touches no file.
func locate(path string) (d *Domain, err error) {
	d = &Domain{Path: cmp.Or(path, os.Getenv("SAMEPAGE_DIR")), group: -1, dirMode: 0o700, fileMode: 0o600}
	if d.Path == "" {
		d.Path = fmt.Sprintf("/dev/shm/samepage-%d", os.Geteuid())
		d.isDefault = true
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

// check refuses a directory that cannot be trusted, and records whether it is shared.
func (d *Domain) check() error {
	stat := os.Stat
	if d.isDefault {
		stat = os.Lstat
	}
	info, err := stat(d.Path)
	if err != nil {
		return err
	}
	switch {
	case d.isDefault && !isOwnDirectory(info):
		// Anyone can plant that name in /dev/shm, and would then hear everything.
		return fmt.Errorf("%w: %s is a symbolic link or belongs to another user; "+
			"remove it, or choose a directory with SAMEPAGE_DIR", fs.ErrPermission, d.Path)
	case !info.IsDir():
		return &os.PathError{Op: "open", Path: d.Path, Err: unix.ENOTDIR}
	case info.Mode()&0o070 == 0o070:
		d.group = int(info.Sys().(*syscall.Stat_t).Gid)
		d.dirMode, d.fileMode = 0o770|fs.ModeSetgid, 0o660
	}
	return nil
}

func isOwnDirectory(info fs.FileInfo) bool {
	return info.IsDir() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// takenOver reports whether the default directory is no longer this user's, as can
// happen once it has been deleted.
func (d *Domain) takenOver() bool {
	if !d.isDefault {
		return false
	}
	info, err := os.Lstat(d.Path)
	return err == nil && !isOwnDirectory(info)
}

// share gives a new directory the domain's group and mode, whatever the umask.
// If this user is not in that group, it stays private.
func (d *Domain) share(dir string) error {
	if d.group >= 0 {
		if err := os.Chown(dir, -1, d.group); err != nil {
			return os.Chmod(dir, 0o700)
		}
	}
	return os.Chmod(dir, d.dirMode)
}

// list returns the names of all session directories, with any suffix.
func (d *Domain) list() ([]string, error) {
	found, err := os.ReadDir(d.Path)
	if errors.Is(err, fs.ErrNotExist) || d.takenOver() {
		return nil, nil
	}
	names := make([]string, 0, len(found))
	for _, file := range found {
		if file.IsDir() && isSessionDir(file.Name()) {
			names = append(names, file.Name())
		}
	}
	return names, err
}

// Sweep removes the directories of dead sessions, as far as it may, and returns the names of some others.
// It starts at random and ends at many live ones in a row, so a large domain takes several sweeps.
func (d *Domain) Sweep() (alive []string) {
	names, _ := d.list()
	start := rand.IntN(max(len(names), 1))
	for i := 0; i < len(names) && len(alive) < smallDomain; i++ {
		name := names[(start+i)%len(names)]
		path := filepath.Join(d.Path, name)
		if filepath.Ext(name) == trashSuffix || isDead(path) {
			fault.At("sweep/found-dead")
			remove(path)
			alive = alive[:0]
		} else {
			alive = append(alive, name)
		}
	}
	return alive
}

// isDead reports whether the kernel says that nobody holds the lock of a session directory.
// One that is still being made counts as dead; its maker then starts again.
func isDead(dir string) bool {
	fd, err := unix.Open(filepath.Join(dir, controlName), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return errors.Is(err, unix.ENOENT)
	}
	defer unix.Close(fd) //nolint:errcheck // only probed
	probe := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &probe)
	return err == nil && probe.Type == unix.F_UNLCK
}

// remove deletes a session directory. It renames that first, so that peers find it whole or not at
// all, and so that it cannot take files from one whose maker has just renamed it to its live name.
func remove(dir string) {
	trash := withSuffix(dir, trashSuffix)
	_ = unix.Rename(dir, trash)
	fault.At("sweep/renamed")
	_ = os.RemoveAll(trash) // what is left, the next sweep takes
}

// IsCorrupt reports whether err proves that a peer made or sent what no session
// would. Apart from the peer's death, nothing else is a reason to give up on it.
func IsCorrupt(err error) bool {
	return errs.IsAny(err, socket.ErrMalformed, shm.ErrFormat, shm.ErrVersion,
		// A file in its directory is of the wrong kind.
		unix.EPROTOTYPE, unix.EISDIR, unix.ENOTDIR, unix.ELOOP, unix.ENXIO)
}
