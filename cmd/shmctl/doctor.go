package main

import (
	"bytes"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/ipc"
)

// doctorInterval is between the two looks that tell a stall from a busy moment.
const doctorInterval = 250 * time.Millisecond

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
	l := newLooker(cmd).withJSON()
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		dir, err := ipc.DomainDir(domainDir(cmd))
		if err != nil {
			return err
		}
		var d diagnosis
		d.checkKernel()
		d.checkLimits()
		d.checkRoundTrip(ctx, d.checkDirectory(dir))
		if before, after, err := lookTwice(ctx, doctorInterval, l.lookAtAll); err != nil {
			d.add(problem, "domain", "give this user a directory that it can read, with --dir or SAMEPAGE_DIR", "%v", err)
		} else {
			d.checkDomain(before, after, l.narrow(after))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := l.print(d, d.write); err != nil || d.Problems == 0 {
			return err
		}
		return fmt.Errorf("found %s", counted(d.Problems, "problem"))
	}
	return cmd
}

// level is how grave a finding is.
type level string

const (
	fine    level = "ok"
	note    level = "note"
	problem level = "problem"
)

type finding struct {
	Level   level  `json:"level"`
	Check   string `json:"check"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

type diagnosis struct {
	Problems int       `json:"problems"`
	Findings []finding `json:"findings"`
}

func (d *diagnosis) add(l level, check, remedy, format string, args ...any) {
	if l == problem {
		d.Problems++
	}
	d.Findings = append(d.Findings, finding{l, check, fmt.Sprintf(format, args...), remedy})
}

func (d *diagnosis) pass(check, format string, args ...any) { d.add(fine, check, "", format, args...) }

func (d *diagnosis) write(out *bytes.Buffer) {
	for _, f := range d.Findings {
		writeLinef(out, "%-8s %s: %s", f.Level, f.Check, f.Message)
		if f.Remedy != "" {
			writeLinef(out, "%-8s remedy: %s", "", f.Remedy)
		}
	}
}
