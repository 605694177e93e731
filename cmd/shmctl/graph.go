package main

import (
	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/graph"
)

func newGraphCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph [KEYEXPR]",
		Short: "Draw who publishes to whom, as Graphviz DOT or Mermaid",
		Long: `Print a graph with a box for each session, a node for each publisher and
subscriber, and an arrow for each pair that matches. Nodes that are blocked,
slow, hoarding or not responding say so, in red.`,
		Example: `  shmctl graph | dot -Tsvg > domain.svg
  shmctl graph 'camera/**' --format mermaid`,
	}
	observer := addObserverFlags(cmd)
	output := addOutputFlags(cmd)
	format := cmd.Flags().String("format", "dot", "the `language`: dot or mermaid")
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	completeFlag(cmd, "format", "dot", "mermaid")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *format != "dot" && *format != "mermaid" {
			return usagef("--format is %q, and must be dot or mermaid", *format)
		}
		snapshot, err := observer.Snapshot(cmd.Context())
		if err != nil {
			return err
		}
		g := graph.New(snapshot)
		if *format == "mermaid" {
			return output.print(g, g.WriteMermaid)
		}
		return output.print(g, g.WriteDOT)
	}
	return cmd
}
