// Frames streams 1080p frames to a second process, which checks every pixel and
// then prints the rate and the latency.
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
	"syscall"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
)

const key = "camera/frames"

func main() {
	duration := flag.Duration("duration", 3*time.Second, "how long to stream")
	verifyIn := flag.String("verify", "", "be the second process, in this `domain`")
	flag.Parse()
	log.SetFlags(0)
	log.SetPrefix("frames: ")

	var err error
	if *verifyIn != "" {
		err = inSession(*verifyIn, verify)
	} else {
		err = run(*duration)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// run starts the second process in a private domain, and streams frames to it.
func run(duration time.Duration) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	dir, err := os.MkdirTemp("", "samepage-frames-")
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, os.RemoveAll(dir)) }()

	// Whichever side fails stops the other, and is the cause that is reported.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	verifier := exec.CommandContext(ctx, "/proc/self/exe", "-verify", dir)
	verifier.Args[0] = os.Args[0]
	verifier.Stdout = os.Stdout
	verifier.Stderr = os.Stderr
	verifier.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := verifier.Start(); err != nil {
		return err
	}
	fmt.Printf("Streaming %dx%d RGB frames from process %d to process %d for %v\n",
		width, height, os.Getpid(), verifier.Process.Pid, duration)
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		if err := verifier.Wait(); err != nil {
			fail(fmt.Errorf("the second process failed: %w", err))
		}
	}()
	if err := inSession(dir, func(s *ipc.Session) error { return stream(ctx, s, duration) }); err != nil {
		fail(err)
	}
	<-exited
	return context.Cause(ctx)
}

// inSession runs work in a session on the domain dir, and then closes the session.
func inSession(dir string, work func(*ipc.Session) error) error {
	session, err := ipc.Open(ipc.Config{Dir: dir})
	if err != nil {
		return err
	}
	return cmp.Or(work(session), session.Close())
}
