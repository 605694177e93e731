package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/doctor"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [KEYEXPR]",
		Short: "Check the machine and the domain, and say what to do",
		Long: `Check the kernel, the domain's directory and permissions, and this process's
limits, and make a round trip between two sessions in a temporary domain on the
same file system. Then look for sessions that are stopped or of another version,
subscribers that no publisher matches or that hoard, type mismatches, and
publishers that are blocked, are refused loans or lose jobs. KEYEXPR confines that
to the endpoints that it meets.

Each finding comes with its remedy. The exit status is 1 if any is a problem; a
note is advice.`,
		Example: `  shmctl doctor
  shmctl doctor --json | jq -r '.findings[] | select(.level == "problem") | .remedy'`,
	}
	observer := addObserverFlags(cmd)
	output := addOutputFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		diagnosis, err := doctor.Run(cmd.Context(), observer.Observer)
		if err != nil {
			return err
		}
		if err := output.print(diagnosis, diagnosis.WriteText); err != nil {
			return err
		}
		if diagnosis.Problems > 0 {
			return fmt.Errorf("found %s", render.Count(diagnosis.Problems, "problem"))
		}
		return nil
	}
	return cmd
}
