// Pipeline runs a camera, a detector and a recorder as three processes that share
// each frame's pixels. The detector is slow, and looks only at the newest frame.
// The recorder gets every one.
//
// With no argument it starts all three. With "camera", "detector" or "recorder"
// it is that one, so they can be run, stopped and killed from separate terminals.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
)

const key = "camera/front"

var (
	frames    = flag.Int("frames", 90, "how many frames the camera takes")
	interval  = flag.Duration("interval", time.Second/30, "the time between frames")
	inference = flag.Duration("inference", 200*time.Millisecond, "how long the detector spends on a frame")
	output    = flag.String("o", os.DevNull, "the `file` to record to, as a stream of PGM images")
)

var stages = map[string]func(context.Context, *ipc.Session) error{
	"camera":   camera,
	"detector": detector,
	"recorder": recorder,
}

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(flag.Arg(0)); err != nil {
		log.Fatalf("%s: %v", cmp.Or(flag.Arg(0), "pipeline"), err)
	}
}

// run runs the named stage, or all of them if the name is empty.
func run(name string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if *frames < 1 || *interval <= 0 {
		return fmt.Errorf("-frames %d and -interval %v must be positive", *frames, *interval)
	}
	if name == "" {
		return runAll(ctx)
	}
	if stages[name] == nil || flag.NArg() > 1 {
		return fmt.Errorf("after the flags, give camera, detector or recorder, not %q", flag.Args())
	}
	session, err := ipc.Open(ipc.Config{Name: name})
	if err != nil {
		return err
	}
	return cmp.Or(stages[name](ctx, session), session.Close())
}

// runAll starts each stage in a private domain. The first to fail stops the rest.
func runAll(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "samepage-pipeline-")
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, os.RemoveAll(dir)) }()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var running sync.WaitGroup
	for name := range stages {
		stage := exec.CommandContext(ctx, "/proc/self/exe", slices.Concat(os.Args[1:], []string{name})...)
		stage.Env = append(os.Environ(), "SAMEPAGE_DIR="+dir)
		stage.Stdout = os.Stdout
		stage.Stderr = os.Stderr
		stage.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		running.Go(func() {
			if err := stage.Run(); err != nil {
				fail(fmt.Errorf("the %s failed: %w", name, err))
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}
