// Command measure conducts the harnesses in build/, and writes their results as JSON.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

const sharedMemory = "/dev/shm"

// phase is work whose rows are compared, and so run side by side.
type phase struct {
	works []string
	total time.Duration
	slice time.Duration // if it alternates with the floor
}

var phases = []phase{
	{[]string{results.Poll}, 24 * time.Second, 2 * time.Millisecond},
	{[]string{results.Stream, results.Mixed, results.Keyed, results.Batch}, 40 * time.Second, 5 * time.Millisecond},
	{[]string{results.Fanout}, 5 * time.Second, 2 * time.Millisecond},
	{[]string{results.Block}, 12 * time.Second, 2 * time.Millisecond},
	{[]string{results.Paced}, 18 * time.Second, 0},
	{[]string{results.Paced20k}, 10 * time.Second, 0},
	{[]string{results.Idle}, 4 * time.Second, 0},
	{[]string{results.Start}, 12 * time.Second, 0},
}

// options is the command line.
type options struct {
	out, cpus, prebuilt string
	scale               float64
	launches            int
	jitWarmUp           time.Duration
	only                *regexp.Regexp
}

type conductor struct {
	options
	ctx       context.Context
	root      string // everything that a run creates has a name that starts with this
	dirs      int
	spareCPUs []int
	present   []*subject
	versions  map[string]string
	results   results.Results
}

func main() {
	log.SetFlags(0)
	// Children inherit this thread's CPUs, and are killed if it ends.
	runtime.LockOSThread()
	o := options{only: regexp.MustCompile("")}
	flag.StringVar(&o.out, "out", "../../docs/performance.json", "the file to write")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the measuring time by this")
	flag.StringVar(&o.cpus, "cpus", "", "the two CPUs to use, as in 2,3 (default: the first two allowed)")
	flag.TextVar(o.only, "only", o.only, "run only rows whose WORK/SUBJECT matches this regular expression")
	flag.IntVar(&o.launches, "launches", 5, "how many fresh launches Aeron's medians are taken over")
	flag.DurationVar(&o.jitWarmUp, "jit-warm-up", 2*time.Second, "how long each of Aeron's rows runs after a launch, before it is timed")
	flag.StringVar(&o.prebuilt, "prebuilt", "", "another checkout's build directory, to take other systems' harnesses from")
	list := flag.Bool("list", false, "print the harnesses that -only needs, and exit")
	flag.Parse()
	if *list {
		fmt.Println(strings.Join(neededFiles(o.only), " "))
	} else if err := run(o); err != nil {
		log.Fatal("measure: ", err)
	}
}

func neededFiles(only *regexp.Regexp) (files []string) {
	for _, s := range subjects {
		if slices.ContainsFunc(s.works, func(work string) bool { return s.runs(work, only) }) {
			files = append(files, s.file)
		}
	}
	return slices.Compact(files)
}

func run(o options) (err error) {
	if !(o.scale >= 0.001) {
		return errors.New("-scale must be at least 0.001")
	}
	if o.launches < 1 {
		return errors.New("-launches must be at least 1")
	}
	if o.prebuilt != "" {
		if _, err := os.Stat(o.prebuilt); err != nil {
			return fmt.Errorf("-prebuilt: %w", err)
		}
	}
	ctx, killChildren := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	c := &conductor{options: o, ctx: ctx, versions: map[string]string{}}
	defer func() {
		killChildren()
		err = errors.Join(err, c.removeFiles())
	}()
	if err := errors.Join(c.chooseCPUs(o.cpus), c.describeMachine()); err != nil {
		return err
	}
	if c.root, err = os.MkdirTemp(sharedMemory, "peers-"); err != nil {
		return err
	}
	c.findHarnesses()

	start := time.Now()
	for _, phase := range phases {
		phase.total = time.Duration(o.scale * float64(phase.total))
		if err := c.run(phase); err != nil {
			return fmt.Errorf("%s: %w", phase.works[0], err)
		}
	}
	if len(c.results.Rows) == 0 {
		return fmt.Errorf("no harness in build/ has a row that matches %q", o.only)
	}
	c.results.Seconds = int(time.Since(start).Seconds())
	for i, s := range c.results.Subjects {
		c.results.Subjects[i].Version = c.versions[s.Name]
	}
	text, err := json.MarshalIndent(c.results, "", "\t")
	if err != nil {
		return err
	}
	return os.WriteFile(o.out, append(text, '\n'), 0o644)
}

// path returns where a harness is. The Makefile's OTHERS lists the same prebuilt ones.
func (c *conductor) path(file string) string {
	others := []string{"iceoryx2", "iceoryx", "zenoh", "aeron.jar", "iceoryx2-python"}
	if c.prebuilt != "" && slices.Contains(others, file) {
		return filepath.Join(c.prebuilt, file)
	}
	return filepath.Join("build", file)
}

func (c *conductor) findHarnesses() {
	needed := neededFiles(c.only)
	for _, s := range subjects {
		entry := results.Subject{Name: s.name, Settings: s.settings}
		if _, err := os.Stat(c.path(s.file)); err == nil {
			c.present = append(c.present, s)
		} else if slices.Contains(needed, s.file) {
			entry.Absent = "its harness was not built, which needs " + cmp.Or(s.needs, "Go and a C compiler")
			log.Printf("%s is absent: %s", s.name, entry.Absent)
		}
		c.results.Subjects = append(c.results.Subjects, entry)
	}
}

func (c *conductor) removeFiles() (err error) {
	if c.root == "" {
		return nil
	}
	paths, _ := filepath.Glob(c.root + "-*")
	for _, path := range append(paths, c.root) {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// pairs returns a phase's, not yet started.
func (c *conductor) pairs(phase phase) (pairs []*pair) {
	for _, work := range phase.works {
		for _, s := range c.present {
			if s.runs(work, c.only) {
				for _, row := range s.rows(work) {
					pairs = append(pairs, &pair{subject: s, row: &row})
				}
			}
		}
	}
	return pairs
}

func (c *conductor) run(phase phase) (err error) {
	work, pairs := phase.works[0], c.pairs(phase)
	if len(pairs) == 0 {
		return nil
	}
	log.Printf("%s: %d rows", work, len(pairs))
	defer stopDaemons(pairs)
	if err := c.launch(pairs, work); err != nil {
		return err
	}
	switch work {
	case results.Paced, results.Paced20k:
		err = c.paced(pairs, phase.total)
	case results.Idle:
		err = c.idle(pairs, phase.total)
	case results.Start:
		err = c.starts(pairs, phase.total)
	default:
		err = c.sliced(pairs, phase)
	}
	if err != nil {
		return err
	}
	for _, p := range pairs {
		c.results.Rows = append(c.results.Rows, *p.row)
	}
	if work == results.Start {
		return nil // each of its pairs has stopped already
	}
	return stopPairs(pairs)
}
