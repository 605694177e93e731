package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// Each test starts its server before its domain, whose context must not run out while
// nats-server is being built.

// bridgeCommand returns shmctl bridge for this domain, with no NATS variables but the given ones.
func (d testDomain) bridgeCommand(variables []string, args ...string) *exec.Cmd {
	cmd := d.command(append([]string{"bridge", "--timeout", "1m"}, args...)...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "NATS_") })
	cmd.Env = append(inherited, variables...)
	return cmd
}

// A bridgeProcess is a running shmctl bridge, whose standard error can be read meanwhile.
type bridgeProcess struct {
	*exec.Cmd
	notes *bufio.Reader
}

// startBridge starts shmctl bridge, and returns once it has connected.
func (d testDomain) startBridge(variables []string, args ...string) bridgeProcess {
	d.T.Helper()
	cmd := d.bridgeCommand(variables, args...)
	b := bridgeProcess{cmd, bufio.NewReader(testkit.Must(cmd.StderrPipe()))}
	testkit.OK(d.T, cmd.Start())
	d.T.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it, if need be
	if first := b.readNote(); !strings.HasPrefix(first, "shmctl bridge: connected to 127.0.0.1:") {
		d.T.Fatalf("got %q", first)
	}
	return b
}

// readNote waits for a line of standard error, and returns it with its newline.
func (b bridgeProcess) readNote() string { return testkit.Must(b.notes.ReadString('\n')) }

// skipToNote reads notes until one matches the pattern.
func (b bridgeProcess) skipToNote(pattern string) {
	wanted := regexp.MustCompile(pattern)
	note := b.readNote()
	for !wanted.MatchString(note) {
		note = b.readNote()
	}
}

func TestBridgeBetweenProcesses(t *testing.T) {
	s := natstest.Start(t, natstest.Options{Authorization: "token: secret"})
	far := newTestDomain(t)
	near := testDomain{Fixture: ipctest.NewUnchecked(t)}
	in := far.startBridge([]string{"NATS_URL=" + s.URL, "NATS_TOKEN=secret"}, "--both", "robot/**")
	near.startBridge(nil, "--server", strings.Replace(s.URL, "//", "//secret@", 1), "--out", "/robot/+")
	sub := far.subscriber(ipc.FIFO(8))

	testkit.OK(t, near.command("pub", "robot/arm", "ready", "--end").Run())
	testkit.Equal(t, "payload", far.receive(sub), "ready")
	_, err := sub.Recv(far.Ctx)
	testkit.Is(t, err, io.EOF)

	// A publisher that is killed has not ended.
	pub := near.start("pub", "robot/arm", "--lines")
	testkit.Must(io.WriteString(pub.input, "last\n"))
	testkit.Equal(t, "payload", far.receive(sub), "last")
	pub.signal(syscall.SIGKILL)
	_, err = sub.Recv(far.Ctx)
	testkit.Is(t, err, ipc.ErrDisconnected)

	testkit.OK(t, s.Client(nats.Token("secret")).Publish("samepage.robot.#", nil))
	testkit.Equal(t, "cause shown", strings.Contains(in.readNote(), "reserved"), true)
	const summary = "shmctl bridge: 0 out, 2 in; lost: 1 malformed\n"
	testkit.Equal(t, "note", in.readNote(), summary)
	testkit.OK(t, in.Process.Signal(syscall.SIGTERM))
	testkit.Equal(t, "last note", string(testkit.Must(io.ReadAll(in.notes))), summary)
	testkit.OK(t, in.Wait())
}

func TestBridgeShowsEachDisconnection(t *testing.T) {
	s := natstest.Start(t, natstest.Options{})
	b := newTestDomain(t).startBridge(nil, "--server", s.URL, "--in", "k")
	for _, count := range []string{"1", "2"} {
		summary := `0 out, 0 in; lost: none; disconnections: ` + count + `, for [\d.]+m?s`
		s.Stop()
		b.skipToNote(summary + " so far\n")
		s.Restart()
		b.skipToNote(`reconnected to NATS.* after=[\d.]+m?s`)
		b.skipToNote(summary + "\n")
	}
}

func TestBridgeRefusals(t *testing.T) {
	s := natstest.Start(t, natstest.Options{Authorization: "token: right"})
	d := newTestDomain(t)
	variables := []string{"NATS_URL=" + s.URL, "NATS_TOKEN=secret"}
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"--help", exitSuccess, "$NATS_TOKEN"},
		{"", exitUsage, "nothing to carry"},
		{"k", exitUsage, "go after --out"},
		{"--out a//b", exitUsage, "invalid key"},
		{"--out k --prefix a.>", exitUsage, "the prefix"},
		{"--out k --name n", exitUsage, "lossless"},
		{"--out k --tlscert c", exitUsage, "together"},
		{"--out k --memory 0", exitUsage, "--memory"},
		{"--out k", exitFailure, "Authorization Violation"},
	} {
		cmd := d.bridgeCommand(variables, strings.Fields(c.args)...)
		output, _ := cmd.CombinedOutput() // the status is checked below
		text := string(output)
		if cmd.ProcessState.ExitCode() != c.status || !strings.Contains(text, c.want) || strings.Contains(text, "secret") {
			t.Errorf("%q: status %d with %q", c.args, cmd.ProcessState.ExitCode(), text)
		}
	}
}
