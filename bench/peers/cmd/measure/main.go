package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// options is the command line.
type options struct {
	out       string
	cpus      string
	prebuilt  string
	scale     float64
	launches  int
	jitWarmUp time.Duration
	only      *regexp.Regexp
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

func (o options) check() error {
	if math.IsNaN(o.scale) || o.scale < 0.001 {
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
	return nil
}

// neededFiles returns the harnesses that have a row which matches only.
func neededFiles(only *regexp.Regexp) (files []string) {
	for _, s := range subjects {
		if slices.ContainsFunc(s.works, func(work string) bool { return s.runs(work, only) }) {
			files = append(files, s.file)
		}
	}
	return slices.Compact(files)
}
