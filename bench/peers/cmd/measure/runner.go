package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

const sharedMemory = "/dev/shm"

// runner holds what the phases of one run share.
type runner struct {
	options
	ctx       context.Context   // its end stops every child
	root      string            // everything that a run creates has a name that starts with this
	pairDirs  int               // how many have been made
	spareCPUs []int             // those that no pair uses
	built     []*subject        // those whose harnesses exist
	versions  map[string]string // as the harnesses print them, by subject
	results   results.Results
}

// run measures every phase, and writes the results.
func run(o options) (err error) {
	if err := o.check(); err != nil {
		return err
	}
	ctx, stopChildren := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	r := &runner{options: o, ctx: ctx, versions: map[string]string{}}
	defer func() {
		stopChildren()
		err = errors.Join(err, r.removeFiles())
	}()
	if err := errors.Join(r.chooseCPUs(o.cpus), r.describeMachine()); err != nil {
		return err
	}
	r.root, err = os.MkdirTemp(sharedMemory, "peers-")
	if err != nil {
		return err
	}
	r.findHarnesses()

	start := time.Now()
	for _, phase := range phases {
		phase.total = time.Duration(o.scale * float64(phase.total))
		if err := r.runPhase(phase); err != nil {
			return fmt.Errorf("%s: %w", phase.works[0], err)
		}
	}
	if len(r.results.Rows) == 0 {
		return fmt.Errorf("no harness in build/ has a row that matches %q", o.only)
	}
	r.results.Seconds = int(time.Since(start).Seconds())
	return r.writeResults()
}

func (r *runner) writeResults() error {
	for i, s := range r.results.Subjects {
		r.results.Subjects[i].Version = r.versions[s.Name]
	}
	text, err := json.MarshalIndent(r.results, "", "\t")
	if err != nil {
		return err
	}
	return os.WriteFile(r.out, append(text, '\n'), 0o644)
}

// path returns where a harness is. The Makefile's OTHERS lists the same prebuilt ones.
func (r *runner) path(file string) string {
	others := []string{"iceoryx2", "iceoryx", "zenoh", "aeron.jar", "iceoryx2-python"}
	if r.prebuilt != "" && slices.Contains(others, file) {
		return filepath.Join(r.prebuilt, file)
	}
	return filepath.Join("build", file)
}

// findHarnesses notes which subjects can run, and in the results why the others cannot.
func (r *runner) findHarnesses() {
	needed := neededFiles(r.only)
	for _, s := range subjects {
		entry := results.Subject{Name: s.name, Settings: s.settings}
		if _, err := os.Stat(r.path(s.file)); err == nil {
			r.built = append(r.built, s)
		} else if slices.Contains(needed, s.file) {
			entry.Absent = "its harness was not built, which needs " + cmp.Or(s.needs, "Go and a C compiler")
			log.Printf("%s is absent: %s", s.name, entry.Absent)
		}
		r.results.Subjects = append(r.results.Subjects, entry)
	}
}

// removeFiles removes all that the run has created in shared memory.
func (r *runner) removeFiles() (err error) {
	if r.root == "" {
		return nil
	}
	paths, _ := filepath.Glob(r.root + "-*")
	for _, path := range append(paths, r.root) {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
