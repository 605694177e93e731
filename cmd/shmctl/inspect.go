package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/listing"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
)

type inspectOptions struct {
	observer *observerFlags
	output   *outputFlags
}

func newInspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect KEYEXPR|FILE",
		Short: "Show the pools and lanes behind a key, or a segment's header",
		Long: `Show each publisher that KEYEXPR meets: its pool's budget, resident bytes and
slabs, who loans, queues or holds how much of it, and each lane's cursors.

An argument that starts with /, ./ or ../ is a FILE, a named segment whose header
is shown. So is any other that names a regular file and meets no publisher. Give
an mq topic as its key, without the first slash.`,
		Example: `  shmctl inspect camera/left
  shmctl inspect '**' --json | jq '.publishers[] | {key, resident: .pool.resident}'
  shmctl inspect /dev/shm/my-segment`,
	}
	o := inspectOptions{observer: addObserverFlags(cmd), output: addOutputFlags(cmd)}
	cmd.Args = o.parseArgs
	cmd.ValidArgsFunction = completeKeysOrPaths
	cmd.RunE = o.run
	return cmd
}

func (o inspectOptions) parseArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return usagef("no KEYEXPR or FILE given; '**' matches every key")
	case len(args) == 1 && isPath(args[0]):
		return o.observer.parseArgs(cmd, nil)
	}
	return o.observer.parseArgs(cmd, args)
}

func (o inspectOptions) run(cmd *cobra.Command, args []string) error {
	arg := args[0]
	if isPath(arg) {
		return o.printSegment(arg)
	}
	snapshot, err := o.observer.Snapshot(cmd.Context())
	if err != nil {
		return err
	}
	if len(snapshot.Publishers) == 0 {
		if isRegularFile(arg) {
			return o.printSegment(arg)
		}
		if len(snapshot.Subscribers) == 0 {
			return fmt.Errorf("no publisher or subscriber in %s meets %q; 'shmctl ls' lists them all", snapshot.Dir, arg)
		}
	}
	return o.output.print(snapshot, func(page *render.Page) { listing.Details(page, snapshot) })
}

func (o inspectOptions) printSegment(path string) error {
	segment, err := listing.ReadSegment(path)
	if err != nil {
		return err
	}
	return o.output.print(segment, segment.WriteText)
}

func completeKeysOrPaths(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if isPath(prefix) {
		return nil, cobra.ShellCompDirectiveDefault // the shell completes file names
	}
	return completeKeys(cmd, args, prefix)
}

// isPath reports whether an argument is a FILE by its spelling alone.
func isPath(arg string) bool {
	return strings.HasPrefix(arg, "/") || strings.HasPrefix(arg, "./") || strings.HasPrefix(arg, "../")
}

func isRegularFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
