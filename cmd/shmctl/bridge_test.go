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
	"github.com/samepage-ipc/samepage/ipc"
)

// bridgeCommand has only the NATS variables that the test gives it.
func bridgeCommand(t *testing.T, dir string, variables []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(testkit.Context(t), "shmctl", append([]string{"bridge", "--dir", dir, "--timeout", "1m"}, args...)...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "NATS_") }), variables...)
	return cmd
}

// startBridge returns once the bridge has connected.
func startBridge(t *testing.T, cmd *exec.Cmd) (notes *bufio.Reader) {
	notes = bufio.NewReader(testkit.Must(cmd.StderrPipe()))
	testkit.OK(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it, if need be
	if first := testkit.Must(notes.ReadString('\n')); !strings.HasPrefix(first, "shmctl bridge: connected to 127.0.0.1:") {
		t.Fatalf("got %q", first)
	}
	return notes
}

func TestBridgeBetweenProcesses(t *testing.T) {
	far, near := newTestDomain(t), t.TempDir()+"/domain"
	s := natstest.Start(t, natstest.Options{Authorization: "token: secret"})
	in := bridgeCommand(t, far.dir, []string{"NATS_URL=" + s.URL, "NATS_TOKEN=secret"}, "--both", "robot/**")
	out := bridgeCommand(t, near, nil, "--server", strings.Replace(s.URL, "//", "//secret@", 1), "--out", "/robot/+")
	notes := startBridge(t, in)
	startBridge(t, out)
	sub := far.subscriber(ipc.FIFO(8))

	testkit.OK(t, exec.Command("shmctl", "pub", "--dir", near, "robot/arm", "ready", "--end").Run())
	testkit.Equal(t, "payload", far.receive(sub), "ready")
	_, err := sub.Recv(testkit.Context(t))
	testkit.Is(t, err, io.EOF)

	// A publisher that is killed has not ended.
	doomed := exec.CommandContext(testkit.Context(t), "shmctl", "pub", "--dir", near, "robot/arm", "--lines")
	input := testkit.Must(doomed.StdinPipe())
	testkit.OK(t, doomed.Start())
	testkit.Must(io.WriteString(input, "last\n"))
	testkit.Equal(t, "payload", far.receive(sub), "last")
	testkit.OK(t, doomed.Process.Kill())
	_ = doomed.Wait() // it was killed
	_, err = sub.Recv(testkit.Context(t))
	testkit.Is(t, err, ipc.ErrDisconnected)

	testkit.OK(t, s.Client(nats.Token("secret")).Publish("samepage.robot.#", nil))
	testkit.Equal(t, "cause shown", strings.Contains(testkit.Must(notes.ReadString('\n')), "reserved"), true)
	const summary = "shmctl bridge: 0 out, 2 in; lost: 1 malformed\n"
	testkit.Equal(t, "note", testkit.Must(notes.ReadString('\n')), summary)
	testkit.OK(t, in.Process.Signal(syscall.SIGTERM))
	testkit.Equal(t, "last note", string(testkit.Must(io.ReadAll(notes))), summary)
	testkit.OK(t, in.Wait())
}

func TestBridgeShowsEachDisconnection(t *testing.T) {
	s := natstest.Start(t, natstest.Options{})
	notes := startBridge(t, bridgeCommand(t, newTestDomain(t).dir, nil, "--server", s.URL, "--in", "k"))
	expect := func(pattern string) {
		for wanted := regexp.MustCompile(pattern); !wanted.MatchString(testkit.Must(notes.ReadString('\n'))); {
		}
	}
	for _, count := range []string{"1", "2"} {
		summary := `0 out, 0 in; lost: none; disconnections: ` + count + `, for [\d.]+m?s`
		s.Stop()
		expect(summary + " so far\n")
		s.Restart()
		expect(`reconnected to NATS.* after=[\d.]+m?s`)
		expect(summary + "\n")
	}
}

func TestBridgeRefusals(t *testing.T) {
	d := newTestDomain(t)
	s := natstest.Start(t, natstest.Options{Authorization: "token: right"})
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
		cmd := bridgeCommand(t, d.dir, variables, strings.Fields(c.args)...)
		output, _ := cmd.CombinedOutput() // the status tells
		if text := string(output); cmd.ProcessState.ExitCode() != c.status || !strings.Contains(text, c.want) || strings.Contains(text, "secret") {
			t.Errorf("%q: status %d with %q", c.args, cmd.ProcessState.ExitCode(), text)
		}
	}
}
