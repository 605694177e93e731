package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/ipc"
)

func newVersionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the release and the format version",
		Long: `Print the release that shmctl was built from, and its format version. Programs
can share a domain only if their format versions are equal.`,
		Example: `  shmctl version
  shmctl version --json | jq .format`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			release, platform := "(devel)", runtime.GOOS+"/"+runtime.GOARCH
			if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
				release = build.Main.Version
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), map[string]any{
					"version": release, "format": ipc.FormatVersion, "go": runtime.Version(), "platform": platform,
				})
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "shmctl %s, format version %d, %s %s\n", release, ipc.FormatVersion, runtime.Version(), platform)
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}
