package main

import (
	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/keyarg"
)

// addCompletionCommand adds cobra's own completion command, and gives it examples.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, err := root.Find([]string{"completion"})
	cobra.CheckErr(err)
	cmd.Example = `  source <(shmctl completion bash)
  shmctl completion fish | source`
}

// completeKeys completes a command's first argument with the domain's live keys.
func completeKeys(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	keys, err := keyarg.Complete(cmd.Context(), domainDir(cmd), prefix)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return keys, cobra.ShellCompDirectiveNoFileComp
}

// completeFlag makes a flag complete with a fixed list of values.
func completeFlag(cmd *cobra.Command, flag string, values ...string) {
	complete := cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, complete))
}
