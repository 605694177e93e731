package main

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// TestMain puts shmctl on the PATH of every test.
func TestMain(m *testing.M) {
	// The race detector otherwise sleeps for a second at each exit.
	testkit.Check(os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")))
	testscript.Main(m, map[string]func(){"shmctl": main, "script-peer": peerMain})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("SAMEPAGE_DIR", env.WorkDir+"/domain")
			return nil
		},
		Cmds: withPeerCommands(scriptCommands{"status": expectStatus, "write": writeQuoted}),
	})
}

// expectStatus is "status N COMMAND...": exec, with one exact exit status.
func expectStatus(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		got = exit.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

// writeQuoted is "write FILE TEXT", where TEXT has the escapes of a Go string.
func writeQuoted(ts *testscript.TestScript, _ bool, args []string) {
	text, err := strconv.Unquote(`"` + args[1] + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}

// testDomain is a private domain, and the test's own session in it.
type testDomain struct {
	*ipc.Session
	t   *testing.T
	dir string
}

func newTestDomain(t *testing.T) testDomain {
	t.Parallel()
	dir := t.TempDir() + "/domain"
	session := testkit.Must(ipc.Open(ipc.Config{Dir: dir}))
	t.Cleanup(func() { testkit.OK(t, session.Close()) })
	return testDomain{session, t, dir}
}

// publisher returns a publisher that a subscriber matches.
func (d testDomain) publisher(key string) *ipc.Publisher {
	pub := testkit.Must(d.DeclarePublisher(key, ipc.PublisherConfig{}))
	testkit.OK(d.t, pub.WaitSubscribers(testkit.Context(d.t), 1))
	return pub
}

func (d testDomain) put(pub *ipc.Publisher, payload string, options ...ipc.Option) {
	d.t.Helper()
	testkit.Equal(d.t, "reached", testkit.Must(pub.Put(testkit.Context(d.t), []byte(payload), options...)), 1)
}

func (d testDomain) subscriber(queue ipc.Queue) *ipc.Subscriber {
	return testkit.Must(d.DeclareSubscriber("**", ipc.SubscriberConfig{Queue: queue, ReportEnds: true}))
}

func (d testDomain) receive(sub *ipc.Subscriber) string {
	d.t.Helper()
	sample, err := sub.Recv(testkit.Context(d.t))
	testkit.OK(d.t, err)
	defer sample.Release()
	return string(sample.Payload())
}

// shmctlProcess is shmctl, with a pipe to its input and one from its output.
type shmctlProcess struct {
	*exec.Cmd
	t      *testing.T
	input  io.WriteCloser
	pipe   io.ReadCloser
	output *bufio.Reader
	notes  bytes.Buffer
}

func (d testDomain) command(args ...string) *exec.Cmd {
	return exec.CommandContext(testkit.Context(d.t), "shmctl", append(args, "--dir", d.dir)...)
}

func (d testDomain) start(args ...string) *shmctlProcess {
	p := &shmctlProcess{Cmd: d.command(args...), t: d.t}
	p.input, p.pipe, p.Stderr = testkit.Must(p.StdinPipe()), testkit.Must(p.StdoutPipe()), &p.notes
	p.output = bufio.NewReader(p.pipe)
	testkit.OK(d.t, p.Start())
	d.t.Cleanup(func() { _ = p.Wait() }) // the context has killed it, if need be
	return p
}

func (p *shmctlProcess) line() string {
	p.t.Helper()
	line, err := p.output.ReadString('\n')
	testkit.OK(p.t, err)
	return strings.TrimSuffix(line, "\n")
}

func (p *shmctlProcess) rest() string { return string(testkit.Must(io.ReadAll(p.output))) }

// finish waits for the process, and checks its status and how its notes end.
func (p *shmctlProcess) finish(status int, lastNote string) {
	p.t.Helper()
	_ = p.Wait() // the status tells
	notes := strings.TrimSuffix(p.notes.String(), "\n")
	if got := p.ProcessState.ExitCode(); got != status || !strings.HasSuffix(notes, lastNote) || lastNote == "" && notes != "" {
		p.t.Fatalf("exit status %d with %q, want %d with %q", got, notes, status, lastNote)
	}
}
