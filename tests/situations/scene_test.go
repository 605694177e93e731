package situations

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// scene is a domain. Its methods, and its actors', stop the test when they fail.
type scene struct {
	t       *testing.T
	dir     string
	options testkit.Options // for the actors that start from now on
	cast    int
}

// newScene makes the test parallel.
func newScene(t *testing.T) *scene {
	t.Parallel()
	return &scene{t: t, dir: filepath.Join(t.TempDir(), "domain")}
}

// actor is a child that obeys commands.
type actor struct {
	*testkit.Child
	t    *testing.T
	name string
}

// start returns an actor that has no session yet.
func (s *scene) start() actor {
	s.t.Helper()
	s.cast++
	name := fmt.Sprint("actor-", s.cast)
	return actor{testkit.StartWith(s.t, s.options, "actor", s.dir, name), s.t, name}
}

func (s *scene) publisher(key string) actor {
	s.t.Helper()
	return s.start().do(open).do(publish, key)
}

func (s *scene) subscriber(key, queue string, capacity int) actor {
	s.t.Helper()
	return s.start().do(open).do(subscribe, key, queue, capacity)
}

// entries returns the paths of all that is in the domain.
func (s *scene) entries() []string { return testkit.Must(filepath.Glob(s.dir + "/*")) }

func (s *scene) expectEntries(want int) {
	s.t.Helper()
	testkit.Equal(s.t, "entries in the domain", len(s.entries()), want)
}

// entryOf returns the path of an actor's entry, or nothing.
func (s *scene) entryOf(a actor) string {
	for _, entry := range s.entries() {
		text, _ := os.ReadFile(entry + "/declarations") // it may have gone
		if strings.HasSuffix(entry, ".session") && strings.Contains(string(text), strconv.Quote(a.name)) {
			return entry
		}
	}
	return ""
}

// failure is an actor's error.
type failure struct {
	kind int
	text string
}

func (f failure) Error() string        { return f.text }
func (f failure) Is(target error) bool { return f.kind >= 0 && kinds[f.kind] == target }

// answer waits for the outcome of a command that was given with Send.
func (a actor) answer() (string, error) {
	a.t.Helper()
	status, rest, _ := strings.Cut(a.ReadLine(), " ")
	if status == "ok" {
		return rest, nil
	}
	kind, text, _ := strings.Cut(rest, " ")
	return "", failure{testkit.Must(strconv.Atoi(kind)), text}
}

func (a actor) try(command ...any) (string, error) {
	a.t.Helper()
	a.Send(command...)
	return a.answer()
}

func (a actor) ask(command ...any) string {
	a.t.Helper()
	result, err := a.try(command...)
	if err != nil {
		a.t.Fatalf("%s: %v: %v", a.name, command, err)
	}
	return result
}

func (a actor) number(command ...any) int {
	a.t.Helper()
	return testkit.Must(strconv.Atoi(a.ask(command...)))
}

func (a actor) do(command ...any) actor {
	a.t.Helper()
	a.ask(command...)
	return a
}

// gives checks a command's result.
func (a actor) gives(want any, command ...any) {
	a.t.Helper()
	testkit.Equal(a.t, fmt.Sprint(a.name, ": ", command), a.ask(command...), fmt.Sprint(want))
}

// comesTo repeats a command until it has that result.
func (a actor) comesTo(want any, command ...any) {
	a.t.Helper()
	var got string
	defer func() {
		if got != fmt.Sprint(want) {
			a.t.Logf("%s: %v: got %v, want %v", a.name, command, got, want)
		}
	}()
	testkit.Eventually(a.t, func() bool { got = a.ask(command...); return got == fmt.Sprint(want) })
}

// fails checks that a command fails with want, and returns the error.
func (a actor) fails(want error, command ...any) error {
	a.t.Helper()
	_, err := a.try(command...)
	testkit.Is(a.t, err, want)
	return err
}

// takes checks that exactly these are waiting, in this order.
func (a actor) takes(texts ...string) {
	a.t.Helper()
	for _, text := range texts {
		a.gives(text, take)
	}
	_ = a.fails(ipc.ErrEmpty, take)
}

// logs waits until the actor has logged all the phrases.
func (a actor) logs(phrases ...string) {
	a.t.Helper()
	for _, phrase := range phrases {
		testkit.Eventually(a.t, func() bool { return strings.Contains(a.Stderr(), phrase) })
	}
}

// together gives all the actors a command at once.
func together(actors []actor, command ...any) {
	for _, a := range actors {
		a.t.Helper()
		a.Send(command...)
	}
	for _, a := range actors {
		_, err := a.answer()
		testkit.OK(a.t, err)
	}
}
