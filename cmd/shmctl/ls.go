package main

import (
	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/listing"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
)

func newLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls [KEYEXPR]",
		Short: "List sessions, publishers and subscribers",
		Long: `List the domain's live sessions, publishers and subscribers, or those whose keys
meet KEYEXPR. The last lines say who holds up each blocked or starved publisher.

A stopped process is listed as not responding, with what it has declared. Its
subscribers' waiting and held samples are then those that publishers report.`,
		Example: `  shmctl ls
  shmctl ls 'camera/**'
  shmctl ls --json | jq '.subscribers[] | select(.slow or .hoarding) | .pid'`,
	}
	observer := addObserverFlags(cmd)
	output := addOutputFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		snapshot, err := observer.Snapshot(cmd.Context())
		if err != nil {
			return err
		}
		if len(snapshot.Sessions) == 0 && !output.json {
			notes(cmd).Printf("nothing to list in %s", snapshot.Dir)
		}
		return output.print(snapshot, func(page *render.Page) { listing.Overview(page, snapshot) })
	}
	return cmd
}
