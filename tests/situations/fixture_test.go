package situations

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// fixture is a private domain and the processes in it. Its methods, and theirs, stop
// the test when they fail.
type fixture struct {
	*ipctest.Fixture
	options testkit.Options // for the processes that start from now on
	started int
}

// newParallelFixture makes the test parallel. The domain's directory does not exist yet.
func newParallelFixture(t *testing.T) *fixture {
	f := &fixture{Fixture: ipctest.NewParallel(t)}
	f.Dir = filepath.Join(f.Dir, "domain")
	return f
}

// process is a child that runs [serveCommands].
type process struct {
	*testkit.Child
	t    testing.TB
	name string
}

// start returns a process that has no session yet.
func (f *fixture) start() process {
	f.T.Helper()
	f.started++
	name := fmt.Sprint("process-", f.started)
	return process{f.StartWith(f.options, "process", name), f.T, name}
}

func (f *fixture) publisher(key string) process {
	f.T.Helper()
	return f.start().do(open).do(declarePublisher, key)
}

func (f *fixture) subscriber(key, queue string, capacity int) process {
	f.T.Helper()
	return f.start().do(open).do(declareSubscriber, key, queue, capacity)
}

// entries returns the paths of all that is in the domain.
func (f *fixture) entries() []string { return testkit.Must(filepath.Glob(f.Dir + "/*")) }

func (f *fixture) expectEntries(want int) {
	f.T.Helper()
	testkit.Equal(f.T, "entries in the domain", len(f.entries()), want)
}

// entryOf returns the path of a process's entry, or nothing.
func (f *fixture) entryOf(p process) string {
	for _, entry := range f.entries() {
		text, _ := os.ReadFile(entry + "/declarations") // it may have gone
		if strings.HasSuffix(entry, ".session") && strings.Contains(string(text), strconv.Quote(p.name)) {
			return entry
		}
	}
	return ""
}

// failure is a process's error.
type failure struct {
	kind int
	text string
}

func (f failure) Error() string        { return f.text }
func (f failure) Is(target error) bool { return f.kind >= 0 && errorKinds[f.kind] == target }

// answer waits for the outcome of a command that was given with Send.
func (p process) answer() (string, error) {
	p.t.Helper()
	status, rest, _ := strings.Cut(p.ReadLine(), " ")
	if status == "ok" {
		return rest, nil
	}
	kind, text, _ := strings.Cut(rest, " ")
	return "", failure{testkit.Must(strconv.Atoi(kind)), text}
}

// try runs a command, and returns its result or its error.
func (p process) try(command ...any) (string, error) {
	p.t.Helper()
	p.Send(command...)
	return p.answer()
}

// ask runs a command that must succeed, and returns its result.
func (p process) ask(command ...any) string {
	p.t.Helper()
	result, err := p.try(command...)
	if err != nil {
		p.t.Fatalf("%s: %v: %v", p.name, command, err)
	}
	return result
}

func (p process) number(command ...any) int {
	p.t.Helper()
	return testkit.Must(strconv.Atoi(p.ask(command...)))
}

// do is ask for a command without a result. It returns the process, so that calls can be chained.
func (p process) do(command ...any) process {
	p.t.Helper()
	p.ask(command...)
	return p
}

// expectResult checks a command's result.
func (p process) expectResult(want any, command ...any) {
	p.t.Helper()
	testkit.Equal(p.t, fmt.Sprint(p.name, ": ", command), p.ask(command...), fmt.Sprint(want))
}

// awaitResult repeats a command until it has that result.
func (p process) awaitResult(want any, command ...any) {
	p.t.Helper()
	var got string
	defer func() {
		if got != fmt.Sprint(want) {
			p.t.Logf("%s: %v: got %v, want %v", p.name, command, got, want)
		}
	}()
	testkit.Eventually(p.t, func() bool {
		got = p.ask(command...)
		return got == fmt.Sprint(want)
	})
}

// expectError checks that a command fails with want, and returns the error.
func (p process) expectError(want error, command ...any) error {
	p.t.Helper()
	_, err := p.try(command...)
	testkit.Is(p.t, err, want)
	return err
}

// expectOnly checks that exactly these payloads are waiting, in this order.
func (p process) expectOnly(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.expectResult(text, tryRecv)
	}
	_ = p.expectError(ipc.ErrEmpty, tryRecv)
}

// awaitLog waits until the process has logged all the phrases.
func (p process) awaitLog(phrases ...string) {
	p.t.Helper()
	for _, phrase := range phrases {
		testkit.Eventually(p.t, func() bool { return strings.Contains(p.Stderr(), phrase) })
	}
}

// together gives all the processes a command at once, and waits for it to succeed in each.
func together(processes []process, command ...any) {
	for _, p := range processes {
		p.t.Helper()
		p.Send(command...)
	}
	for _, p := range processes {
		_, err := p.answer()
		testkit.OK(p.t, err)
	}
}
