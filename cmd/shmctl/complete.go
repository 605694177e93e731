package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// completeKeys offers the concrete keys that live sessions have declared. It asks
// no session, so a stopped one does not hold up the shell.
func completeKeys(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	s, err := ipc.Inspect(cmd.Context(), ipc.InspectConfig{Dir: domainDir(cmd), DeclarationsOnly: true})
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	var keys []string
	for _, p := range s.Publishers {
		keys = append(keys, p.Key)
	}
	for _, sub := range s.Subscribers {
		keys = append(keys, sub.Keys...)
	}
	keys = slices.DeleteFunc(keys, func(key string) bool {
		return !strings.HasPrefix(key, prefix) || !keyexpr.IsConcrete(key) || !shellWord(key)
	})
	slices.Sort(keys)
	return slices.Compact(keys), cobra.ShellCompDirectiveNoFileComp
}

// shellWord reports whether a key is only text on a command line. Not every
// shell quotes the completions that it inserts.
func shellWord(key string) bool {
	return !strings.ContainsFunc(key, unsafeRune) && !strings.ContainsAny(key, " !\"$&'();<>[\\]`{|}~") && key[0] != '-'
}

// addCompletion adds cobra's completion command, with examples.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, err := root.Find([]string{"completion"})
	cobra.CheckErr(err)
	cmd.Example = `  source <(shmctl completion bash)
  shmctl completion fish | source`
}
