package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/ipc"
)

func (d *diagnosis) checkKernel() {
	var name unix.Utsname
	_ = unix.Uname(&name) // fails only for a bad pointer
	d.checkRelease(unix.ByteSliceToString(name.Release[:]))
	if _, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, 0, 0, 0); errno != 0 {
		d.add(note, "kernel", "allow membarrier in the seccomp profile", "membarrier: %v, so small messages are slower", errno)
	}
}

func (d *diagnosis) checkRelease(release string) {
	const needMajor, needMinor = 5, 10
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // what cannot be read counts as old
	if major < needMajor || major == needMajor && minor < needMinor {
		d.add(problem, "kernel", fmt.Sprintf("upgrade to Linux %d.%d or later", needMajor, needMinor), "Linux %s is too old", release)
	} else {
		d.pass("kernel", "Linux %s", release)
	}
}

func (d *diagnosis) checkLimits() {
	const fewFiles, manyFiles, mappings, backlog = 256, 16384, 65530, 4096
	found := len(d.Findings)
	var files, addresses unix.Rlimit
	_, _ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files), unix.Getrlimit(unix.RLIMIT_AS, &addresses) // likewise
	if files.Max < manyFiles {
		gravity := note
		if files.Max < fewFiles {
			gravity = problem
		}
		d.add(gravity, "limits", "raise the hard limit to 65536, with ulimit -n or LimitNOFILE=",
			"a process can open %d files, and each link takes one", files.Max)
	}
	if addresses.Cur != unix.RLIM_INFINITY {
		d.add(note, "limits", "lift it with ulimit -v or LimitAS=, and limit memory with a cgroup",
			"address space is limited to %s, which bounds the samples that a process can have in use", byteSize(int(addresses.Cur)))
	}
	d.checkSysctl(problem, "vm.max_map_count", mappings, "a process with many links could die of it")
	d.checkSysctl(note, "net.core.somaxconn", backlog, "a stopped subscriber can be sent only so many new links")
	if len(d.Findings) == found {
		d.pass("limits", "%d open files, and enough mappings and backlog", files.Max)
	}
}

func (d *diagnosis) checkSysctl(gravity level, name string, want int, consequence string) {
	text, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	if value, err := strconv.Atoi(string(bytes.TrimSpace(text))); err != nil {
		d.add(note, "limits", "check by hand that it is at least "+strconv.Itoa(want), "%s cannot be read", name)
	} else if value < want {
		d.add(gravity, "limits", fmt.Sprintf("sysctl -w %s=%d", name, want), "%s is %d: %s", name, value, consequence)
	}
}

// checkDirectory returns dir or, if that is missing, the directory in which it
// would be made.
func (d *diagnosis) checkDirectory(dir string) (existing string) {
	const lowSpace = 1 << 20
	existing = dir
	info, err := os.Stat(existing)
	for ; errors.Is(err, fs.ErrNotExist); info, err = os.Stat(existing) {
		existing = filepath.Dir(existing)
	}
	var system unix.Statfs_t
	if err == nil {
		err = unix.Statfs(existing+"/", &system) // the slash refuses a file
	}
	if err != nil {
		d.add(problem, "directory", "choose another with --dir or SAMEPAGE_DIR", "%s: %v", dir, err)
		return existing
	}
	if existing != dir {
		d.add(note, "directory", "if programs are running, give shmctl their --dir or SAMEPAGE_DIR",
			"%s does not exist; the first session will make it", dir)
	}
	switch free := int(system.Bavail) * int(system.Bsize); {
	case system.Blocks > 0 && free < lowSpace: // a tmpfs without a size has no blocks
		d.add(problem, "directory", "free some space, or enlarge the file system", "%s has only %s free", existing, byteSize(free))
	case system.Type != unix.TMPFS_MAGIC:
		d.add(note, "directory", "put the domain under /dev/shm or /run", "%s is not on tmpfs, so a wake-up may wait for the disk", dir)
	default:
		d.pass("directory", "%s is on tmpfs", dir)
	}
	d.checkPermissions(existing, info, existing == dir)
	return existing
}

func (d *diagnosis) checkPermissions(dir string, info fs.FileInfo, isDomain bool) {
	owner := info.Sys().(*syscall.Stat_t)
	about := fmt.Sprintf("%s has mode %04o, user %d and group %d", dir, owner.Mode&0o7777, owner.Uid, owner.Gid)
	switch err := unix.Access(dir, unix.R_OK|unix.W_OK|unix.X_OK); {
	case err != nil:
		d.add(problem, "permissions", "run as its owner, or share it: give it a group that this user is in, and chmod 2770",
			"%s, and user %d cannot use it: %v", about, os.Geteuid(), err)
	case isDomain && info.Mode()&0o002 != 0:
		d.add(problem, "permissions", "chmod 700 it, or give it a group and chmod 2770", "%s, so any user can subscribe to every key", about)
	case isDomain && info.Mode()&fs.ModeSticky != 0:
		d.add(note, "permissions", "chmod -t it", "%s, so users cannot remove each other's dead entries", about)
	default:
		d.pass("permissions", "%s", about)
	}
}

func (d *diagnosis) checkRoundTrip(ctx context.Context, parent string) {
	if err := roundTrip(ctx, parent); err != nil {
		d.add(problem, "round trip", "mend any problem above; in a sandbox, mount /proc and allow memfd_create and Unix sockets", "%v", err)
	} else {
		d.pass("round trip", "a message went from one session to another and back")
	}
}

// roundTrip has a domain of its own, where no user's subscriber hears it.
func roundTrip(ctx context.Context, parent string) (err error) {
	const patience, probe = 10 * time.Second, "samepage"
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	dir, err := os.MkdirTemp(parent, "samepage-doctor-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	var sessions [2]*ipc.Session
	for i := range sessions {
		if sessions[i], err = ipc.Open(ipc.Config{Dir: dir}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, sessions[i].Close()) }()
	}
	for i, key := range []string{"there", "back"} {
		sub, err := sessions[1-i].DeclareSubscriber(key, ipc.SubscriberConfig{})
		if err != nil {
			return err
		}
		if _, err := sessions[i].Put(ctx, key, []byte(probe)); err != nil {
			return err
		}
		sample, err := sub.Recv(ctx)
		if err != nil {
			return err
		}
		got := string(sample.Payload())
		if sample.Release(); got != probe {
			return fmt.Errorf("sent %q and received %q", probe, got)
		}
	}
	return nil
}
