package scripts

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// TestMain puts the scripts' peer, which is this test binary, on the PATH.
func TestMain(m *testing.M) {
	// The race detector otherwise sleeps for a second at each exit.
	testkit.Check(os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")))
	testscript.Main(m, map[string]func(){"script-peer": peerMain})
}

// buildShmctl builds shmctl in the root module, with the race detector if this test
// has it, and returns the directory that holds it.
func buildShmctl(t *testing.T) string {
	dir := t.TempDir()
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", "-C", "../..", "-race="+strconv.FormatBool(race), "-o", dir, "./cmd/shmctl")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building shmctl: %v\n%s", err, output)
	}
	return dir
}

// TestScripts runs the scripts in testdata, each with a domain of its own.
func TestScripts(t *testing.T) {
	bin := buildShmctl(t)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("SAMEPAGE_DIR", env.WorkDir+"/domain")
			env.Setenv("PATH", bin+":"+env.Getenv("PATH"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": scriptStatus,
			"await":  scriptAwait,
			"write":  scriptWrite,
			"peer":   scriptPeer,
			"signal": scriptSignal,
		},
	})
}

// scriptStatus implements "status N COMMAND...", which runs a command that must exit with N.
func scriptStatus(ts *testscript.TestScript, _ bool, args []string) {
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

// scriptAwait implements "await PATTERN COMMAND...", which runs a command again and again
// until its output matches.
func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	deadline := time.Now().Add(testkit.Timeout)
	for time.Now().Before(deadline) {
		_ = ts.Exec(args[1], args[2:]...) // doctor fails when it finds something
		if pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched %#q", args[0])
}

// scriptWrite implements "write FILE TEXT". TEXT may have the escapes of a Go string.
func scriptWrite(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(unescape(ts, args[1])), 0o600))
}

func unescape(ts *testscript.TestScript, arg string) string {
	text, err := strconv.Unquote(`"` + arg + `"`)
	ts.Check(err)
	return text
}

// scriptPeer implements "peer NAME ROLE KEY [FLAGS]", which starts peerMain, waits until it
// is ready, and sets $pid. The arguments may have the escapes of a Go string.
func scriptPeer(ts *testscript.TestScript, _ bool, args []string) {
	for i, arg := range args {
		args[i] = unescape(ts, arg)
	}
	cmd := exec.Command("script-peer", args...)
	cmd.Env = append(os.Environ(), "SAMEPAGE_DIR="+ts.Getenv("SAMEPAGE_DIR"))
	cmd.Stderr = os.Stderr
	testkit.Must(cmd.StdinPipe()) // the peer lives while this is open
	output := bufio.NewReader(testkit.Must(cmd.StdoutPipe()))
	ts.Check(cmd.Start())
	ts.Defer(func() {
		_ = cmd.Process.Kill() // it may be dead already
		_ = cmd.Wait()
	})
	_, err := output.ReadString('\n')
	ts.Check(err)
	ts.Setenv("pid", strconv.Itoa(cmd.Process.Pid))
}

// scriptSignal implements "signal STOP|CONT|KILL PID", which signals a peer and waits until
// the signal has taken effect.
func scriptSignal(ts *testscript.TestScript, _ bool, args []string) {
	pid := testkit.Must(strconv.Atoi(args[1]))
	ts.Check(syscall.Kill(pid, unix.SignalNum("SIG"+args[0])))
	event := map[string]int{"STOP": unix.WSTOPPED, "CONT": unix.WCONTINUED, "KILL": unix.WEXITED}[args[0]]
	ts.Check(unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), event|unix.WNOWAIT, nil))
}
