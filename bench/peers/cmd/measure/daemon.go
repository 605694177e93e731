package main

import (
	"fmt"
	"strings"
	"syscall"
)

// daemon describes a process that a subject's pairs need.
type daemon struct {
	command []string
	ready   string // once it is ready, it prints a line that contains this
	busy    bool   // it uses CPU when idle, so it is paused during other subjects' slices
}

// runningDaemon is a daemon that has started. A nil one stands for none, and its
// methods do nothing.
type runningDaemon struct {
	*process
	busy bool
}

// startDaemon starts the daemon that a subject needs for a work, if any, and waits
// until it is ready.
func (r *runner) startDaemon(s *subject, work string) (*runningDaemon, error) {
	if s.daemon == nil {
		return nil, nil
	}
	d := s.daemon(r, work)
	if d == nil {
		return nil, nil
	}
	cpus := r.spareCPUs
	if len(cpus) == 0 {
		cpus = r.results.CPUs[:]
	}
	// What a daemon prints, on either stream, is shown only if it fails to start.
	p, err := spawn(r.ctx, append([]string{"sh", "-c", `exec "$@" 2>&1`, "sh"}, d.command...), cpus...)
	if err != nil {
		return nil, err
	}
	output := ""
	for !strings.Contains(output, d.ready) {
		line, err := p.readLine()
		if err != nil {
			return nil, fmt.Errorf("%w%s", err, output)
		}
		output += "\n" + line
	}
	return &runningDaemon{p, d.busy}, nil
}

func (d *runningDaemon) pause()  { d.signalIfBusy(syscall.SIGSTOP) }
func (d *runningDaemon) resume() { d.signalIfBusy(syscall.SIGCONT) }

func (d *runningDaemon) signalIfBusy(signal syscall.Signal) {
	if d != nil && d.busy {
		_ = d.Process.Signal(signal) // if the daemon has died, its pair fails
	}
}

// stop ends the daemon. It does nothing the second time, since a subject's pairs
// share their daemon.
func (d *runningDaemon) stop() {
	if d != nil && d.ProcessState == nil {
		d.resume()
		_ = d.Process.Signal(syscall.SIGTERM)
		_ = d.finish() // it may report the signal
	}
}
