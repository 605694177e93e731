package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "shmctl",
		Short: "Publish, subscribe, inspect and measure over shared memory",
		Long: `shmctl is the command line of samepage: zero-copy publish/subscribe between
processes on one Linux machine, with no daemon.

The exit status is 0 for success, 1 for failure and 2 for wrong usage.`,
		Example: `  shmctl sub 'robot/**'
  shmctl pub robot/arm ready
  shmctl doctor`,
		Args:                       cobra.ArbitraryArgs,
		RunE:                       rejectUnknownCommand,
		SuggestionsMinimumDistance: 2,
		SilenceErrors:              true,
		SilenceUsage:               true,
	}
	root.PersistentFlags().String("dir", "",
		"the domain's `directory` (default $SAMEPAGE_DIR, or /dev/shm/samepage-<uid>)")
	cobra.CheckErr(root.MarkPersistentFlagDirname("dir"))
	root.AddCommand(
		newPubCommand(),
		newSubCommand(),
		newCallCommand(),
		newLsCommand(),
		newInspectCommand(),
		newTopCommand(),
		newGraphCommand(),
		newMetricsCommand(),
		newBridgeCommand(),
		newDoctorCommand(),
		newBenchCommand(),
		newVersionCommand(),
	)
	addCompletionCommand(root)
	return root
}

// rejectUnknownCommand runs when no subcommand matches, and suggests similar ones.
func rejectUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		root.Print(root.UsageString(), "\n")
		return usagef("no command given")
	}
	if similar := root.SuggestionsFor(args[0]); len(similar) > 0 {
		return usagef("unknown command %q; did you mean %s?", args[0], strings.Join(similar, " or "))
	}
	return usagef("unknown command %q", args[0])
}

// domainDir returns --dir, which is empty for the default domain.
func domainDir(cmd *cobra.Command) string { return cmd.Flag("dir").Value.String() }

// notes returns the writer of a command's remarks and errors.
func notes(cmd *cobra.Command) render.Notes {
	return render.Notes{Command: cmd.CommandPath(), Output: cmd.ErrOrStderr()}
}

// sessionConfig configures a session in the domain of --dir, under the command's name.
func sessionConfig(cmd *cobra.Command) ipc.Config {
	return ipc.Config{Dir: domainDir(cmd), Name: cmd.CommandPath(), Logger: notes(cmd).Logger()}
}
