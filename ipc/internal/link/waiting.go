package link

// A pool outlives its publisher for as long as a link to it waits. These keep count, for a
// Ring, of what has gathered since its session last ran.

// SetUnseen makes some bytes this link's part of the count, and is false once the session has run since the link was made.
func (s *Sender) SetUnseen(bytes int) bool {
	if s.board.Pulse() != s.pulse {
		return false
	}
	s.tally.AddWaiting(s.pulse, bytes-s.tallied)
	s.tallied = bytes
	return true
}

// Leave makes some bytes this link's part of the count, as its publisher closes. It returns how
// many the link may have if the subscriber is stopped.
func (s *Sender) Leave(bytes int) (allowance int) {
	if !s.SetUnseen(bytes) {
		s.pulse, s.tallied = s.board.Pulse(), 0
		s.SetUnseen(bytes)
	}
	s.board.Ask(s.pulse)
	return max(MaxWaiting-(s.tally.Waiting(s.pulse)-bytes), 0)
}

// Stopped follows Leave and a wake-up, and waits to find out whether the subscriber is.
func (s *Sender) Stopped() bool {
	return !s.board.Await(func() bool { return s.board.Pulse() != s.pulse })
}
