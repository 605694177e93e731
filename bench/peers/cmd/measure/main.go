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
	{[]string{results.Stream, results.Batch}, 20 * time.Second, 5 * time.Millisecond},
	{[]string{results.Fanout}, 5 * time.Second, 2 * time.Millisecond},
	{[]string{results.Block}, 12 * time.Second, 2 * time.Millisecond},
	{[]string{results.Paced}, 14 * time.Second, 0},
	{[]string{results.Idle}, 4 * time.Second, 0},
	{[]string{results.Start}, 12 * time.Second, 0},
}

type conductor struct {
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
	out := flag.String("out", "../../docs/performance.json", "the file to write")
	scale := flag.Float64("scale", 1, "multiply the measuring time by this")
	cpus := flag.String("cpus", "", "the two CPUs to use, as in 2,3 (default: the first two allowed)")
	only := regexp.MustCompile("")
	flag.TextVar(only, "only", only, "run only rows whose WORK/SUBJECT matches this regular expression")
	flag.Parse()
	if err := run(*out, *cpus, *scale, only); err != nil {
		log.Fatal("measure: ", err)
	}
}

func run(out, cpus string, scale float64, only *regexp.Regexp) (err error) {
	if !(scale >= 0.001) {
		return errors.New("-scale must be at least 0.001")
	}
	ctx, killChildren := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	c := &conductor{ctx: ctx, versions: map[string]string{}}
	defer func() {
		killChildren()
		err = errors.Join(err, c.removeFiles())
	}()
	if err := errors.Join(c.chooseCPUs(cpus), c.describeMachine()); err != nil {
		return err
	}
	if c.root, err = os.MkdirTemp(sharedMemory, "peers-"); err != nil {
		return err
	}
	c.findHarnesses()

	start := time.Now()
	for _, phase := range phases {
		phase.total = time.Duration(scale * float64(phase.total))
		if err := c.run(phase, only); err != nil {
			return fmt.Errorf("%s: %w", phase.works[0], err)
		}
	}
	if len(c.results.Rows) == 0 {
		return fmt.Errorf("no harness in build/ has a row that matches %q", only)
	}
	c.results.Seconds = int(time.Since(start).Seconds())
	for i, s := range c.results.Subjects {
		c.results.Subjects[i].Version = c.versions[s.Name]
	}
	text, err := json.MarshalIndent(c.results, "", "\t")
	if err != nil {
		return err
	}
	return os.WriteFile(out, append(text, '\n'), 0o644)
}

func (c *conductor) findHarnesses() {
	for _, s := range subjects {
		entry := results.Subject{Name: s.name, Settings: s.settings}
		if _, err := os.Stat(s.path()); err == nil {
			c.present = append(c.present, s)
		} else {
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
func (c *conductor) pairs(phase phase, only *regexp.Regexp) (pairs []*pair) {
	for _, work := range phase.works {
		for _, s := range c.present {
			if slices.Contains(s.works, work) && only.MatchString(work+"/"+s.name) {
				for _, row := range s.rows(work) {
					pairs = append(pairs, &pair{subject: s, row: &row})
				}
			}
		}
	}
	return pairs
}

func (c *conductor) run(phase phase, only *regexp.Regexp) (err error) {
	work, pairs := phase.works[0], c.pairs(phase, only)
	if len(pairs) == 0 {
		return nil
	}
	log.Printf("%s: %d rows", work, len(pairs))
	daemons := map[*subject]*runningDaemon{}
	for _, p := range pairs {
		if daemons[p.subject] == nil {
			if daemons[p.subject], err = c.startDaemon(p.subject, work); err != nil {
				return err
			}
			defer daemons[p.subject].stop()
		}
		p.daemon = daemons[p.subject]
		if work != results.Start {
			if err := c.start(p); err != nil {
				return err
			}
		}
		p.daemon.pause()
	}

	switch work {
	case results.Paced:
		err = c.paced(pairs, phase.total)
	case results.Idle:
		err = c.idle(pairs, phase.total)
	case results.Start:
		err = c.starts(pairs, phase.total)
	default:
		err = c.sliced(pairs, phase.total, phase.slice)
	}
	if err != nil {
		return err
	}
	for _, p := range pairs {
		c.results.Rows = append(c.results.Rows, *p.row)
		if work != results.Start {
			p.daemon.resume()
			err = errors.Join(err, p.stop())
		}
	}
	return err
}
