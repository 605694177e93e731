package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
)

// minFreeBytes is the free space below which the domain's file system counts as full.
const minFreeBytes = 1 << 20

// checkDirectory checks the domain's directory or, if that is missing, the nearest
// directory above it that exists. It returns the one that it checked.
func (d *Diagnosis) checkDirectory(dir string) (nearest string) {
	nearest, info, err := statNearest(dir)
	var fileSystem unix.Statfs_t
	if err == nil {
		err = unix.Statfs(nearest+"/", &fileSystem) // with the slash, it fails for a plain file
	}
	if err != nil {
		d.add(Finding{
			Level:   Problem,
			Check:   "directory",
			Message: fmt.Sprintf("%s: %v", dir, err),
			Remedy:  "choose another with --dir or SAMEPAGE_DIR",
		})
		return nearest
	}
	if nearest != dir {
		d.add(Finding{
			Level:   Note,
			Check:   "directory",
			Message: dir + " does not exist; the first session will make it",
			Remedy:  "if programs are running, give shmctl their --dir or SAMEPAGE_DIR",
		})
	}
	d.checkFileSystem(dir, nearest, &fileSystem)
	d.checkPermissions(nearest, info, nearest == dir)
	return nearest
}

// statNearest is os.Stat of path or, if that does not exist, of its nearest ancestor that does.
func statNearest(path string) (nearest string, info fs.FileInfo, err error) {
	for {
		info, err = os.Stat(path)
		if !errors.Is(err, fs.ErrNotExist) {
			return path, info, err
		}
		path = filepath.Dir(path)
	}
}

func (d *Diagnosis) checkFileSystem(dir, nearest string, fileSystem *unix.Statfs_t) {
	free := int(fileSystem.Bavail) * int(fileSystem.Bsize)
	switch {
	case fileSystem.Blocks > 0 && free < minFreeBytes: // a tmpfs without a size limit has no blocks
		d.add(Finding{
			Level:   Problem,
			Check:   "directory",
			Message: fmt.Sprintf("%s has only %s free", nearest, render.Bytes(free)),
			Remedy:  "free some space, or enlarge the file system",
		})
	case fileSystem.Type != unix.TMPFS_MAGIC:
		d.add(Finding{
			Level:   Note,
			Check:   "directory",
			Message: dir + " is not on tmpfs, so a wake-up may wait for the disk",
			Remedy:  "put the domain under /dev/shm or /run",
		})
	default:
		d.addOK("directory", dir+" is on tmpfs")
	}
}

// checkPermissions checks that this user can use dir. If dir is the domain itself, and
// not a directory above it, it also checks what other users can do there.
func (d *Diagnosis) checkPermissions(dir string, info fs.FileInfo, isDomain bool) {
	const worldWritable = 0o002
	stat := info.Sys().(*syscall.Stat_t)
	ownership := fmt.Sprintf("%s has mode %04o, user %d and group %d", dir, stat.Mode&0o7777, stat.Uid, stat.Gid)
	err := unix.Access(dir, unix.R_OK|unix.W_OK|unix.X_OK)
	switch {
	case err != nil:
		d.add(Finding{
			Level:   Problem,
			Check:   "permissions",
			Message: fmt.Sprintf("%s, and user %d cannot use it: %v", ownership, os.Geteuid(), err),
			Remedy:  "run as its owner, or share it: give it a group that this user is in, and chmod 2770",
		})
	case isDomain && info.Mode()&worldWritable != 0:
		d.add(Finding{
			Level:   Problem,
			Check:   "permissions",
			Message: ownership + ", so any user can subscribe to every key",
			Remedy:  "chmod 700 it, or give it a group and chmod 2770",
		})
	case isDomain && info.Mode()&fs.ModeSticky != 0:
		d.add(Finding{
			Level:   Note,
			Check:   "permissions",
			Message: ownership + ", so users cannot remove each other's dead entries",
			Remedy:  "chmod -t it",
		})
	default:
		d.addOK("permissions", ownership)
	}
}
