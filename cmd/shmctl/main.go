// Command shmctl publishes, subscribes, inspects and measures from a shell. See
// docs/shmctl.md, or run "shmctl help".
//
// Each command has a file here with its help, its flags and the checks of its arguments.
// Its work is done by a package under internal, which knows nothing of cobra. That package
// has the command's name, except that ls and inspect use listing, bench uses latency, and
// bridge uses bridgerun as well.
//
// The other packages there are shared:
//
//	keyarg     parses and completes keys, key expressions and mq topics
//	input      reads messages from a stream
//	printer    writes samples
//	observe    takes snapshots of a domain
//	describe   puts the parts of a snapshot into words
//	render     makes tables, JSON and notes that are safe for a terminal
//	interrupt  ends blocked reads and writes after a signal
//	periodic   repeats a report in the background
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// The exit statuses.
const (
	exitSuccess = 0
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// The first signal asks the command to finish, and a second kills it.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, newRootCommand()))
}

// execute runs the command line, reports any error and returns the exit status. An error
// is wrong usage if it comes before the command's RunE, as a bad flag does, or if it is a
// usageError.
func execute(ctx context.Context, root *cobra.Command) int {
	started := false
	beforeEachRun(root, func() { started = true })
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitSuccess
	}
	notes(cmd).Printf("%v", err)
	if _, isUsage := errors.AsType[usageError](err); started && !isUsage {
		return exitFailure
	}
	cmd.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitUsage
}

// beforeEachRun makes the RunE of cmd, and of every command under it, call hook first.
// Cobra's own hooks run too early, before it has checked required and conflicting flags.
func beforeEachRun(cmd *cobra.Command, hook func()) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			hook()
			return run(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		beforeEachRun(child, hook)
	}
}
