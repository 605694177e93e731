package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// chooseCPUs picks two for the pairs. The rest are for daemons.
func (c *conductor) chooseCPUs(choice string) error {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return err
	}
	var allowed []int
	for cpu := 0; len(allowed) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	cpus := &c.results.CPUs
	copy(cpus[:], allowed)
	if choice != "" {
		if _, err := fmt.Sscanf(choice, "%d,%d", &cpus[0], &cpus[1]); err != nil {
			return fmt.Errorf("-cpus %q is not two numbers, as in 2,3", choice)
		}
	}
	c.spareCPUs = slices.DeleteFunc(slices.Clone(allowed), func(cpu int) bool { return slices.Contains(cpus[:], cpu) })
	if len(allowed)-len(c.spareCPUs) != 2 {
		return fmt.Errorf("two different CPUs are needed, out of %v", allowed)
	}
	return nil
}

func (c *conductor) describeMachine() error {
	cpuinfo, err1 := os.ReadFile("/proc/cpuinfo")
	kernel, err2 := os.ReadFile("/proc/sys/kernel/osrelease")
	load, err3 := os.ReadFile("/proc/loadavg")
	model := runtime.GOARCH
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpuinfo); match != nil {
		model = string(match[1])
	}
	c.results.Date = time.Now().Format(time.DateOnly)
	c.results.Machine = fmt.Sprintf("%s, %d CPUs, Linux %s", model, runtime.NumCPU(), strings.TrimSpace(string(kernel)))
	c.results.Load, _, _ = strings.Cut(string(load), " ")
	return errors.Join(err1, err2, err3)
}
