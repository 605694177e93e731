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

// chooseCPUs picks two CPUs for the pairs, by -cpus if it is given. The rest are for daemons.
func (r *runner) chooseCPUs(choice string) error {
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
	cpus := &r.results.CPUs
	copy(cpus[:], allowed)
	if choice != "" {
		if _, err := fmt.Sscanf(choice, "%d,%d", &cpus[0], &cpus[1]); err != nil {
			return fmt.Errorf("-cpus %q is not two numbers, as in 2,3", choice)
		}
	}
	r.spareCPUs = slices.DeleteFunc(slices.Clone(allowed), func(cpu int) bool { return slices.Contains(cpus[:], cpu) })
	if len(allowed)-len(r.spareCPUs) != 2 {
		return fmt.Errorf("two different CPUs are needed, out of %v", allowed)
	}
	return nil
}

// describeMachine records the date, the machine and its load in the results.
func (r *runner) describeMachine() error {
	cpuinfo, cpuErr := os.ReadFile("/proc/cpuinfo")
	kernel, kernelErr := os.ReadFile("/proc/sys/kernel/osrelease")
	load, loadErr := os.ReadFile("/proc/loadavg")
	model := runtime.GOARCH
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpuinfo); match != nil {
		model = string(match[1])
	}
	r.results.Date = time.Now().Format(time.DateOnly)
	r.results.Machine = fmt.Sprintf("%s, %d CPUs, Linux %s", model, runtime.NumCPU(), strings.TrimSpace(string(kernel)))
	r.results.Load, _, _ = strings.Cut(string(load), " ")
	return errors.Join(cpuErr, kernelErr, loadErr)
}
