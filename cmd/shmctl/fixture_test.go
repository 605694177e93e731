package main

import (
	"bufio"
	"bytes"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// A testDomain is the fixture of a parallel test, and can also run shmctl in its domain.
type testDomain struct {
	*ipctest.Fixture
}

func newTestDomain(t *testing.T) testDomain {
	return testDomain{ipctest.NewParallel(t)}
}

// matchedPublisher declares a publisher, and waits until a subscriber matches it.
func (d testDomain) matchedPublisher(key string) *ipc.Publisher {
	d.T.Helper()
	pub := d.Publisher(key, ipc.PublisherConfig{})
	testkit.OK(d.T, pub.WaitSubscribers(d.Ctx, 1))
	return pub
}

// subscriber declares a subscriber to every key, which reports the ends of streams.
func (d testDomain) subscriber(queue ipc.Queue) *ipc.Subscriber {
	d.T.Helper()
	return d.Subscriber("**", ipc.SubscriberConfig{Queue: queue, ReportEnds: true})
}

// receive waits for a sample, releases it and returns its payload.
func (d testDomain) receive(sub *ipc.Subscriber) string {
	d.T.Helper()
	sample := d.Recv(sub)
	defer sample.Release()
	return string(sample.Payload())
}

// command returns shmctl with these arguments, for this domain. It is killed when the test ends.
func (d testDomain) command(args ...string) *exec.Cmd {
	return exec.CommandContext(d.Ctx, "shmctl", append(args, "--dir", d.Dir)...)
}

// awaitOutput runs a shmctl command again and again until its output has all the texts.
func (d testDomain) awaitOutput(command string, texts ...string) {
	d.T.Helper()
	testkit.Eventually(d.T, func() bool {
		output, _ := d.command(strings.Fields(command)...).Output() // doctor fails when it finds something
		isMissing := func(text string) bool { return !strings.Contains(string(output), text) }
		return !slices.ContainsFunc(texts, isMissing)
	})
}

// A shmctlProcess is a running shmctl, with pipes for its standard input and output.
type shmctlProcess struct {
	*exec.Cmd
	t          testing.TB
	input      io.WriteCloser
	outputPipe io.ReadCloser
	output     *bufio.Reader // of outputPipe
	notes      bytes.Buffer  // its standard error, which can be read once it has exited
}

// start starts shmctl with these arguments in the domain.
func (d testDomain) start(args ...string) *shmctlProcess {
	d.T.Helper()
	p := &shmctlProcess{Cmd: d.command(args...), t: d.T}
	p.input = testkit.Must(p.StdinPipe())
	p.outputPipe = testkit.Must(p.StdoutPipe())
	p.output = bufio.NewReader(p.outputPipe)
	p.Stderr = &p.notes
	testkit.OK(d.T, p.Start())
	d.T.Cleanup(func() { _ = p.Wait() }) // the context has killed it, if need be
	return p
}

func (p *shmctlProcess) signal(signal syscall.Signal) {
	p.t.Helper()
	testkit.OK(p.t, p.Process.Signal(signal))
}

// readLine waits for a line of output, and returns it without its newline.
func (p *shmctlProcess) readLine() string {
	p.t.Helper()
	line, err := p.output.ReadString('\n')
	testkit.OK(p.t, err)
	return strings.TrimSuffix(line, "\n")
}

// readRest reads the output to its end.
func (p *shmctlProcess) readRest() string { return string(testkit.Must(io.ReadAll(p.output))) }

// expectExit waits for the process, and checks its status and how its notes end. If
// lastNote is empty, there must be no notes at all.
func (p *shmctlProcess) expectExit(status int, lastNote string) {
	p.t.Helper()
	_ = p.Wait() // the status is checked below
	notes := strings.TrimSuffix(p.notes.String(), "\n")
	notesMatch := notes == lastNote || lastNote != "" && strings.HasSuffix(notes, lastNote)
	if got := p.ProcessState.ExitCode(); got != status || !notesMatch {
		p.t.Fatalf("exit status %d with %q, want %d with %q", got, notes, status, lastNote)
	}
}
