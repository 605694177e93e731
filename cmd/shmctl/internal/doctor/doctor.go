package doctor

import (
	"context"
	"time"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/observe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc"
)

// snapshotInterval is long enough for two snapshots to tell a stall from a busy moment.
const snapshotInterval = 250 * time.Millisecond

// A Level says how serious a finding is.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Note    Level = "note"    // advice
	Problem Level = "problem" // makes the command fail
)

// problemIf returns Problem if serious is true, and otherwise Note.
func problemIf(serious bool) Level {
	if serious {
		return Problem
	}
	return Note
}

// A Finding is one result of a check.
type Finding struct {
	Level   Level  `json:"level"`
	Check   string `json:"check"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// A Diagnosis is the findings of all the checks.
type Diagnosis struct {
	Problems int       `json:"problems"` // how many findings are at that level
	Findings []Finding `json:"findings"`
}

// Run checks the machine and the observer's domain. A fault that it finds is a finding.
// It returns an error only if it cannot name the domain's directory, or ctx ends.
func Run(ctx context.Context, observer observe.Observer) (*Diagnosis, error) {
	dir, err := ipc.DomainDir(observer.Dir)
	if err != nil {
		return nil, err
	}
	d := new(Diagnosis)
	d.checkKernel()
	d.checkLimits()
	nearestDir := d.checkDirectory(dir)
	d.checkRoundTrip(ctx, nearestDir)

	// A selected subscriber's publisher may lie outside the selection.
	before, after, err := observer.WholeDomain().SnapshotTwice(ctx, snapshotInterval)
	if err != nil {
		d.add(Finding{
			Level:   Problem,
			Check:   "domain",
			Message: err.Error(),
			Remedy:  "give this user a directory that it can read, with --dir or SAMEPAGE_DIR",
		})
	} else {
		d.checkDomain(before, after, observer.Select(after))
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Diagnosis) add(f Finding) {
	if f.Level == Problem {
		d.Problems++
	}
	d.Findings = append(d.Findings, f)
}

// addOK records that a check found nothing wrong.
func (d *Diagnosis) addOK(check, message string) {
	d.add(Finding{Level: OK, Check: check, Message: message})
}

// WriteText writes a line for each finding, with its remedy on the next.
func (d *Diagnosis) WriteText(page *render.Page) {
	for _, f := range d.Findings {
		page.Linef("%-8s %s: %s", f.Level, f.Check, f.Message)
		if f.Remedy != "" {
			page.Linef("%-8s remedy: %s", "", f.Remedy)
		}
	}
}
