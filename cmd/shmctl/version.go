package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc"
)

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the release and the format version",
		Long: `Print the release that shmctl was built from, and its format version. Programs
can share a domain only if their format versions are equal.`,
		Example: `  shmctl version
  shmctl version --json | jq .format`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	output := addOutputFlags(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		const platform = runtime.GOOS + "/" + runtime.GOARCH
		release := "(devel)"
		if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
			release = build.Main.Version
		}
		fields := map[string]any{
			"version":  release,
			"format":   ipc.FormatVersion,
			"go":       runtime.Version(),
			"platform": platform,
		}
		return output.print(fields, func(page *render.Page) {
			page.Linef("shmctl %s, format version %d, %s %s", release, ipc.FormatVersion, runtime.Version(), platform)
		})
	}
	return cmd
}
