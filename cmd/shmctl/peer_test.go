package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
	"github.com/samepage-ipc/samepage/ipc/typed"
)

// peerMain is "peer NAME ROLE KEY [FLAGS]": a session with one endpoint, for
// scripts to look at. It prints a line once that is declared, and lives until its
// input closes.
func peerMain() {
	name, role, key := os.Args[1], os.Args[2], os.Args[3]
	flags := flag.NewFlagSet(role, flag.ExitOnError)
	count, size, budget := flags.Int("count", 0, ""), flags.Int("size", 4096, ""), flags.Int("pool", 1<<20, "")
	ring, fifo := flags.Int("ring", 0, ""), flags.Int("fifo", 4, "")
	testkit.Check(flags.Parse(os.Args[4:]))
	ctx, session := context.Background(), testkit.Must(ipc.Open(ipc.Config{Name: name}))
	config := ipc.SubscriberConfig{Queue: ipc.FIFO(*fifo)}
	if *ring > 0 {
		config.Queue = ipc.Ring(*ring)
	}
	work := func() {}
	switch role {
	case "publish":
		pub := testkit.Must(session.DeclarePublisher(key, ipc.PublisherConfig{PoolBytes: *budget}))
		work = func() { testkit.Must(pub.Put(ctx, make([]byte, *size))) }
	case "camera": // it cannot wait, and loses the frame
		pub := testkit.Must(session.DeclarePublisher(key, ipc.PublisherConfig{PoolBytes: *budget}))
		work = func() {
			if loan, err := pub.TryLoan(*size); err == nil {
				testkit.Must(pub.Publish(ctx, loan))
			}
		}
	case "serve":
		testkit.Must(rpc.Serve(session, key, func(context.Context, *rpc.Request) (ipc.Loan, error) { return ipc.Loan{}, nil }, rpc.ServerConfig{}))
	case "read":
		sub := testkit.Must(session.DeclareSubscriber(key, config))
		work = func() { testkit.Must(sub.Recv(ctx)).Release() }
	case "hoard":
		sub := testkit.Must(session.DeclareSubscriber(key, config))
		work = func() { testkit.Must(sub.Recv(ctx)) }
	case "publish-floats":
		testkit.Must(typed.DeclarePublisher[float32](session, key, ipc.PublisherConfig{}))
	case "read-floats":
		testkit.Must(typed.DeclareSubscriber[float32](session, key, config))
	case "read-integers":
		testkit.Must(typed.DeclareSubscriber[int32](session, key, config))
	default:
		testkit.Check(fmt.Errorf("no role %q", role))
	}
	go func() {
		for range *count {
			work()
		}
	}()
	fmt.Println("ready")
	testkit.Must(io.Copy(io.Discard, os.Stdin))
}

type scriptCommands = map[string]func(*testscript.TestScript, bool, []string)

func withPeerCommands(commands scriptCommands) scriptCommands {
	maps.Copy(commands, scriptCommands{"peer": startPeer, "signal": signalPeer, "await": awaitOutput})
	return commands
}

// startPeer runs peerMain with arguments that have the escapes of a Go string,
// and sets $pid.
func startPeer(ts *testscript.TestScript, _ bool, args []string) {
	for i, arg := range args {
		args[i] = testkit.Must(strconv.Unquote(`"` + arg + `"`))
	}
	cmd := exec.Command("script-peer", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "SAMEPAGE_DIR="+ts.Getenv("SAMEPAGE_DIR")), os.Stderr
	testkit.Must(cmd.StdinPipe())
	output := bufio.NewReader(testkit.Must(cmd.StdoutPipe()))
	ts.Check(cmd.Start())
	ts.Defer(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // it may be dead already
	_, err := output.ReadString('\n')
	ts.Check(err)
	ts.Setenv("pid", strconv.Itoa(cmd.Process.Pid))
}

// signalPeer is "signal STOP|CONT|KILL PID". It returns once that has taken effect.
func signalPeer(ts *testscript.TestScript, _ bool, args []string) {
	pid := testkit.Must(strconv.Atoi(args[1]))
	ts.Check(syscall.Kill(pid, unix.SignalNum("SIG"+args[0])))
	event := map[string]int{"STOP": unix.WSTOPPED, "CONT": unix.WCONTINUED, "KILL": unix.WEXITED}[args[0]]
	ts.Check(unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), event|unix.WNOWAIT, nil))
}

// awaitOutput is "await PATTERN COMMAND...": exec, with any status, until the
// output matches.
func awaitOutput(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for began := time.Now(); time.Since(began) < testkit.Patience; {
		if _ = ts.Exec(args[1], args[2:]...); pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched %#q", args[0])
}
