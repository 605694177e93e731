package link

// A pool outlives its publisher for as long as a link to it waits. These keep count, for a
// Ring, of what has gathered since its session last ran.

// SetUnseen makes some bytes this link's part of the count, and is false once the session has run since the link was made.
func (s *Sender) SetUnseen(bytes int) bool {
	if s.board.Heartbeats() != s.pulse {
		return false
	}
	s.tally.AddQueuedBytes(s.pulse, bytes-s.tallied)
	s.tallied = bytes
	return true
}

// Leave makes some bytes this link's part of the count, as its publisher closes. It returns how
// many the link may have if the subscriber is stopped.
func (s *Sender) Leave(bytes int) (allowance int) {
	if !s.SetUnseen(bytes) {
		s.pulse, s.tallied = s.board.Heartbeats(), 0
		s.SetUnseen(bytes)
	}
	s.board.ExpectHeartbeat(s.pulse)
	return max(MaxWaiting-(s.tally.QueuedBytes(s.pulse)-bytes), 0)
}

// Stopped follows Leave and a wake-up, and waits to find out whether the subscriber is.
func (s *Sender) Stopped() bool {
	return !s.board.AwaitOwner(func() bool { return s.board.Heartbeats() != s.pulse })
}
