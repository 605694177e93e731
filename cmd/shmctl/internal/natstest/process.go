package natstest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// process is one run of nats-server.
type process struct {
	cmd     *exec.Cmd
	address string        // where it accepts clients
	exited  chan struct{} // closed once it has been reaped
}

// startProcess runs nats-server, and returns once it accepts clients.
func startProcess(configFile string) (*process, error) {
	cmd := exec.Command(serverProgram(), "--config", configFile)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	ready := make(chan error)
	go p.supervise(ready)
	return p, <-ready
}

// supervise starts the process, reports on ready how that went, and reaps it.
func (p *process) supervise(ready chan<- error) {
	defer close(p.exited)
	// Pdeathsig fires when the thread that forked ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	log := testkit.Must(p.cmd.StderrPipe())
	if err := p.cmd.Start(); err != nil {
		ready <- err
		return
	}
	timeout := time.AfterFunc(testkit.Timeout, p.kill)
	err := p.awaitReady(log)
	timeout.Stop()
	ready <- err

	_, _ = io.Copy(io.Discard, log) // a full pipe would block the server
	_ = p.cmd.Wait()                // it ends by a signal, or has been reported
}

// awaitReady reads the server's log until it is ready, and notes its address.
func (p *process) awaitReady(log io.Reader) error {
	var seen strings.Builder
	lines := bufio.NewScanner(io.TeeReader(log, &seen))
	for lines.Scan() {
		if _, address, ok := strings.Cut(lines.Text(), "Listening for client connections on "); ok {
			p.address = address
		}
		if strings.HasSuffix(lines.Text(), "Server is ready") {
			return nil
		}
	}
	return fmt.Errorf("nats-server did not start:\n%s", &seen)
}

// stop asks the server to shut down, so that it saves its store, and waits until it has.
func (p *process) stop() {
	_ = p.cmd.Process.Signal(os.Interrupt) // it fails only if the server has ended
	defer time.AfterFunc(testkit.Timeout, p.kill).Stop()
	<-p.exited
}

func (p *process) kill() { _ = p.cmd.Process.Kill() }
