package ipc

import (
	"fmt"
	"unicode/utf8"

	"github.com/samepage-ipc/samepage/ipc/internal/argument"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Redelivered reports whether a member of the group was given the sample before,
// and did not finish it. The work may have been done in part or in whole. It panics
// on a stale sample.
func (s Sample) Redelivered() bool { return s.live().Redelivered }

// Forfeit is Release for a job that has not been done. The job goes back to its
// group at once, perhaps to this member, and that counts toward MaxDeaths. Other
// handles on the sample stay valid. Outside a group, and after [Sample.Acknowledge],
// Forfeit is just Release.
func (s Sample) Forfeit() {
	s.reportOutcome(link.Forfeited)
	s.Release()
}

// Decline is [Sample.Forfeit] for a job that has not been started, and does not count
// toward MaxDeaths. Close or drain the member first, or it may get the job again.
func (s Sample) Decline() {
	s.reportOutcome(link.Declined)
	s.Release()
}

// Acknowledge says that a job is done, ahead of the Release that would say so. It is
// for a member that keeps the payload for longer. Outside a group it does nothing.
func (s Sample) Acknowledge() { s.reportOutcome(link.Acknowledged) }

// reportOutcome tells a job's publisher what became of it, unless it has been told.
// Outside a group it does nothing.
func (s Sample) reportOutcome(outcome link.ReturnKind) {
	if s.sample.Run == nil {
		return
	}
	sub := subscriberOf(s.sample.Run)
	if sub.declaration.Group == "" {
		return
	}
	sub.gate.Enter()
	sub.queue.Jobs.Report(s.sample.Run, s.sample.Tag, outcome)
	stranded := sub.takeUnloggedStranded()
	sub.gate.Leave()
	sub.logStranded(stranded)
}

// takeUnloggedStranded returns how many jobs have been stranded since the last call, for the caller
// to log. It needs the gate.
func (s *Subscriber) takeUnloggedStranded() uint64 {
	jobs := s.queue.Jobs.Stranded() - s.strandedLogged
	s.strandedLogged += jobs
	return jobs
}

// logStranded logs the loss of jobs. It calls the logger directly, so that the line is out before
// the process can exit, and so no lock may be held.
func (s *Subscriber) logStranded(jobs uint64) {
	if jobs > 0 && !s.quietStranded {
		s.session.config.Logger.Warn("ipc: jobs are lost: a member left them undone, and their publisher has gone; "+
			"have it call Flush before it closes", "key", s.key, "group", s.declaration.Group, "jobs", jobs)
	}
}

// warnOfUnreadJobs logs the jobs that would be lost if the member's process exited now, which is
// likely once its session has closed. It needs the gate.
func (s *Subscriber) warnOfUnreadJobs() {
	if s.quietStranded {
		return
	}
	jobs := s.takeUnloggedStranded()
	jobs += uint64(s.queue.Jobs.UnreadWithoutPublisher())
	if jobs > 0 {
		s.session.warn("ipc: jobs are lost unless this member still receives them: its session has closed, and their publisher has gone",
			"key", s.key, "group", s.declaration.Group, "jobs", jobs)
	}
}

// checkGroupName checks the value of a setting that names a group.
func checkGroupName(setting, name string) error {
	if !utf8.ValidString(name) {
		return fmt.Errorf("%w: %s %q is not UTF-8", ErrInvalid, setting, name)
	}
	return argument.CheckRange("the length of "+setting, len(name), 0, maxName)
}
