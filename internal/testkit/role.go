package testkit

import (
	"bufio"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
)

const (
	roleVariable = "SAMEPAGE_TEST_ROLE"
	execVariable = "SAMEPAGE_TEST_EXEC"
)

// Roles are the programs that a test binary can run as a child, by name. An
// error goes to standard error and makes the exit status 1.
type Roles map[string]func(*Parent) error

var registered = Roles{}

// Role adds a role to those that [Main] can run, and returns its name. Call it
// from a package-level declaration, beside the tests that use the role:
//
//	var echo = testkit.Role("echo", func(p *testkit.Parent) error { ... })
func Role(name string, run func(*Parent) error) string {
	if registered[name] != nil {
		panic("two roles are named " + name)
	}
	registered[name] = run
	return name
}

// Main is the body of a TestMain. It runs the tests or, in a child, one role,
// and then exits. The roles are those given here, if any, and those from [Role].
func Main(m *testing.M, roles Roles) {
	for name, run := range roles {
		Role(name, run)
	}
	name, isChild := os.LookupEnv(roleVariable)
	if !isChild {
		os.Exit(m.Run())
	}
	role, ok := registered[name]
	if !ok {
		Check(fmt.Errorf("no role is named %q", name))
	}
	Check(role(&Parent{Args: os.Args[1:], lines: bufio.NewReader(os.Stdin)}))
	os.Exit(0)
}

// Check ends a child with status 1 if err is not nil.
func Check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Must returns value, and panics if err is not nil. It is for set-up steps, in
// a role or a test.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Parent is a child's view of the test that started it. Its methods end the
// child with status 1 when they fail.
type Parent struct {
	Args  []string // as given to Start, in their printed form
	lines *bufio.Reader
}

// Int returns Args[i] as a number.
func (p *Parent) Int(i int) int { return Must(strconv.Atoi(p.Args[i])) }

// File returns the ith of [Options.Files]. Call it once for each.
func (p *Parent) File(i int) *os.File { return os.NewFile(uintptr(3+i), "inherited") }

// Send writes the words as one line, with spaces between them.
func (p *Parent) Send(words ...any) {
	_, err := fmt.Println(words...)
	Check(err)
}

// ReadLine waits for the parent's next line.
func (p *Parent) ReadLine() string {
	line, err := p.lines.ReadString('\n')
	if err != nil {
		Check(fmt.Errorf("waiting for a line from the parent: %w", err))
	}
	return strings.TrimSuffix(line, "\n")
}

// Expect waits for the parent's next line, which must be these words.
func (p *Parent) Expect(words ...any) {
	if got, want := p.ReadLine(), join(words); got != want {
		Check(fmt.Errorf("the parent sent %q, want %q", got, want))
	}
}

func join(words []any) string { return strings.TrimSuffix(fmt.Sprintln(words...), "\n") }
