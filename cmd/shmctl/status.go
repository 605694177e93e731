package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

// Exit statuses.
const (
	exitSuccess = 0
	exitFailure = 1
	exitUsage   = 2
)

// usageError is a mistake on the command line that a command found itself.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// execute runs the command line, reports any error and returns the exit status.
// An error from before a command's RunE, such as a bad flag, is wrong usage.
func execute(ctx context.Context, root *cobra.Command) int {
	started := false
	onStart(root, func() { started = true })
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitSuccess
	}
	notef(cmd, "%v", err)
	if _, misused := errors.AsType[usageError](err); started && !misused {
		return exitFailure
	}
	cmd.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitUsage
}

// onStart adds a hook to every RunE. Cobra's own hooks come too early: before
// it has checked required and conflicting flags.
func onStart(cmd *cobra.Command, hook func()) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			hook()
			return run(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		onStart(child, hook)
	}
}

// checkFlagRange returns a usage error unless a flag's value is from low to high.
func checkFlagRange(name string, value, low, high int) error {
	switch {
	case value < low:
		return usagef("--%s is %d, and must be at least %d", name, value, low)
	case value > high:
		return usagef("--%s is %d, and must be at most %d", name, value, high)
	}
	return nil
}
