package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/keyarg"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/observe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc"
)

// A usageError is a mistake on the command line that a command found itself.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

var errUnquotedKeyExpr = usagef("too many arguments; put KEYEXPR in quotes, or the shell expands its *")

// checkRange returns a usage error unless a flag's value is from low to high.
func checkRange(flag string, value, low, high int) error {
	switch {
	case value < low:
		return usagef("--%s is %d, and must be at least %d", flag, value, low)
	case value > high:
		return usagef("--%s is %d, and must be at most %d", flag, value, high)
	}
	return nil
}

// checkTimeout returns a usage error for a negative --timeout. Zero means no limit.
func checkTimeout(timeout time.Duration) error {
	if timeout < 0 {
		return usagef("--timeout is %v, and must not be negative", timeout)
	}
	return nil
}

// observerFlags are --timeout and the optional KEYEXPR of a command that reports on a domain.
type observerFlags struct{ observe.Observer }

// addObserverFlags gives cmd those, and sets its Args to check them. The observer is
// ready for use in RunE.
func addObserverFlags(cmd *cobra.Command) *observerFlags {
	f := new(observerFlags)
	cmd.Flags().DurationVar(&f.Timeout, "timeout", ipc.DefaultInspectTimeout, "how long sessions have to answer")
	cmd.Args = f.parseArgs
	cmd.ValidArgsFunction = completeKeys
	return f
}

func (f *observerFlags) parseArgs(cmd *cobra.Command, args []string) (err error) {
	f.Dir = domainDir(cmd)
	switch {
	case f.Timeout <= 0:
		return usagef("--timeout is %v, and must be above zero", f.Timeout)
	case len(args) > 1:
		return errUnquotedKeyExpr
	case len(args) == 1:
		f.KeyExpr, err = keyarg.KeyExpr(args[0])
	}
	return err
}

// outputFlags are the --json of a command that prints one report.
type outputFlags struct {
	cmd  *cobra.Command
	json bool
}

func addOutputFlags(cmd *cobra.Command) *outputFlags {
	f := &outputFlags{cmd: cmd}
	cmd.Flags().BoolVar(&f.json, "json", false, "print one JSON object")
	return f
}

// print prints value with --json, and otherwise the page that writeText fills.
func (f *outputFlags) print(value any, writeText func(*render.Page)) error {
	if f.json {
		return render.WriteJSON(f.cmd.OutOrStdout(), value)
	}
	var page render.Page
	writeText(&page)
	_, err := page.WriteTo(f.cmd.OutOrStdout())
	return err
}
