package link

// A pool outlives its publisher for as long as a link to it waits. These keep count, for a
// Ring, of what has gathered since its session last ran.

// Unseen reports whether the subscriber's session has not run since the link was made.
func (s *Sender) Unseen() bool { return s.board.Pulse() == s.pulse }

// SetWaiting makes some bytes this link's part of the count.
func (s *Sender) SetWaiting(bytes int) {
	s.refreshPulse()
	s.tally.AddWaiting(s.pulse, bytes-s.tallied)
	s.tallied = bytes
}

func (s *Sender) refreshPulse() {
	if pulse := s.board.Pulse(); pulse != s.pulse {
		s.pulse, s.tallied = pulse, 0
	}
}

// Allowance returns how many of some bytes a closing publisher may leave behind, which is all of
// them unless the subscriber is stopped. If they are too many, it wakes the session to find out.
func (s *Sender) Allowance(bytes int, wake func()) int {
	s.refreshPulse()
	left := MaxWaiting - (s.tally.Waiting(s.pulse) - s.tallied)
	if bytes <= left || !s.board.Stalled(s.pulse, wake) {
		return bytes
	}
	return max(left, 0)
}
