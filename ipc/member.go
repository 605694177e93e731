package ipc

import (
	"fmt"
	"unicode/utf8"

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
	s.conclude(link.Forfeited)
	s.Release()
}

// Decline is [Sample.Forfeit] for a job that has not been started, and does not count
// toward MaxDeaths. Close or drain the member first, or it may get the job again.
func (s Sample) Decline() {
	s.conclude(link.Declined)
	s.Release()
}

// Acknowledge says that a job is done, ahead of the Release that would say so. It is
// for a member that keeps the payload for longer. Outside a group it does nothing.
func (s Sample) Acknowledge() { s.conclude(link.Acknowledged) }

// conclude tells the publisher what became of a job, unless it has been told.
func (s Sample) conclude(kind link.ReturnKind) {
	if s.sample.Held == nil || s.subscriber().declaration.Group == "" {
		return
	}
	sub := s.subscriber()
	sub.gate.Enter()
	sub.queue.Conclude(s.sample.Held, s.sample.Tag, kind)
	stranded := sub.newlyStranded()
	sub.gate.Leave()
	sub.logStranded(stranded)
}

// newlyStranded runs within the gate, and returns what is for the caller to log.
func (s *Subscriber) newlyStranded() uint64 {
	jobs := s.queue.Stranded() - s.strandedLogged
	s.strandedLogged += jobs
	return jobs
}

// logStranded must be called with no lock held, so that it can log before its caller exits.
func (s *Subscriber) logStranded(jobs uint64) {
	if jobs > 0 && !s.quietStranded {
		s.session.config.Logger.Warn("ipc: jobs are lost: a member left them undone, and their publisher has gone; "+
			"have it call Flush before it closes", "key", s.key, "group", s.declaration.Group, "jobs", jobs)
	}
}

// warnOfUnread follows the closing of a member's session, after which its process
// is likely to exit. It runs within the gate.
func (s *Subscriber) warnOfUnread() {
	if s.quietStranded {
		return
	}
	if jobs := s.newlyStranded() + uint64(s.queue.Irreplaceable()); jobs > 0 {
		s.session.warn("ipc: jobs are lost unless this member still receives them: its session has closed, and their publisher has gone",
			"key", s.key, "group", s.declaration.Group, "jobs", jobs)
	}
}

func checkGroupName(setting, name string) error {
	if !utf8.ValidString(name) {
		return fmt.Errorf("%w: %s %q is not UTF-8", ErrInvalid, setting, name)
	}
	return checkRange("the length of "+setting, len(name), 0, maxName)
}
