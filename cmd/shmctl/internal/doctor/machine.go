package doctor

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
)

// The oldest release of Linux that is supported.
const minKernelMajor, minKernelMinor = 5, 10

// The limits below which there is a finding.
const (
	minOpenFiles     = 256   // fewer is a problem
	advisedOpenFiles = 16384 // fewer gets a note
	minMappings      = 65530
	minListenBacklog = 4096
)

func (d *Diagnosis) checkKernel() {
	var system unix.Utsname
	_ = unix.Uname(&system) // fails only for a bad pointer
	d.checkKernelRelease(unix.ByteSliceToString(system.Release[:]))

	const membarrierQuery = 0
	if _, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, membarrierQuery, 0, 0); errno != 0 {
		d.add(Finding{
			Level:   Note,
			Check:   "kernel",
			Message: fmt.Sprintf("membarrier: %v, so small messages are slower", errno),
			Remedy:  "allow membarrier in the seccomp profile",
		})
	}
}

func (d *Diagnosis) checkKernelRelease(release string) {
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // a release that cannot be read counts as old
	if major > minKernelMajor || major == minKernelMajor && minor >= minKernelMinor {
		d.addOK("kernel", "Linux "+release)
		return
	}
	d.add(Finding{
		Level:   Problem,
		Check:   "kernel",
		Message: fmt.Sprintf("Linux %s is too old", release),
		Remedy:  fmt.Sprintf("upgrade to Linux %d.%d or later", minKernelMajor, minKernelMinor),
	})
}

// checkLimits checks this process's resource limits, and the kernel's settings that bound links.
func (d *Diagnosis) checkLimits() {
	findingsBefore := len(d.Findings)
	var openFiles, addressSpace unix.Rlimit
	// Getrlimit fails only for a bad pointer.
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &openFiles)
	_ = unix.Getrlimit(unix.RLIMIT_AS, &addressSpace)
	if openFiles.Max < advisedOpenFiles {
		d.add(Finding{
			Level:   problemIf(openFiles.Max < minOpenFiles),
			Check:   "limits",
			Message: fmt.Sprintf("a process can open %d files, and each link takes one", openFiles.Max),
			Remedy:  "raise the hard limit to 65536, with ulimit -n or LimitNOFILE=",
		})
	}
	if addressSpace.Cur != unix.RLIM_INFINITY {
		d.add(Finding{
			Level: Note,
			Check: "limits",
			Message: fmt.Sprintf("address space is limited to %s, which bounds the samples that a process can have in use",
				render.Bytes(int(addressSpace.Cur))),
			Remedy: "lift it with ulimit -v or LimitAS=, and limit memory with a cgroup",
		})
	}
	d.checkSysctl("vm.max_map_count", minMappings, Problem, "a process with many links could die of it")
	d.checkSysctl("net.core.somaxconn", minListenBacklog, Note, "a stopped subscriber can be sent only so many new links")
	if len(d.Findings) == findingsBefore {
		d.addOK("limits", fmt.Sprintf("%d open files, and enough mappings and backlog", openFiles.Max))
	}
}

// checkSysctl adds a finding of this level if a kernel setting is below its minimum.
func (d *Diagnosis) checkSysctl(name string, minimum int, level Level, consequence string) {
	value, err := readSysctl(name)
	switch {
	case err != nil:
		d.add(Finding{
			Level:   Note,
			Check:   "limits",
			Message: name + " cannot be read",
			Remedy:  fmt.Sprintf("check by hand that it is at least %d", minimum),
		})
	case value < minimum:
		d.add(Finding{
			Level:   level,
			Check:   "limits",
			Message: fmt.Sprintf("%s is %d: %s", name, value, consequence),
			Remedy:  fmt.Sprintf("sysctl -w %s=%d", name, minimum),
		})
	}
}

func readSysctl(name string) (int, error) {
	text, err := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}
