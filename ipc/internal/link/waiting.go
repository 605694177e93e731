package link

// A pool outlives its publisher for as long as a link to it waits. These keep count, for a
// Ring, of what has gathered since its session last ran.

// SetQueuedBytes makes some bytes this link's part of the count, and is false once the session has run since the link was made.
func (s *Sender) SetQueuedBytes(bytes int) bool {
	if s.board.Heartbeats() != s.pulse {
		return false
	}
	s.tally.AddQueuedBytes(s.pulse, bytes-s.tallied)
	s.tallied = bytes
	return true
}

// SetFinalQueuedBytes makes some bytes this link's part of the count, as its publisher closes. It returns how
// many the link may have if the subscriber is stopped.
func (s *Sender) SetFinalQueuedBytes(bytes int) (allowance int) {
	if !s.SetQueuedBytes(bytes) {
		s.pulse, s.tallied = s.board.Heartbeats(), 0
		s.SetQueuedBytes(bytes)
	}
	s.board.ExpectHeartbeat(s.pulse)
	return max(MaxQueuedBytes-(s.tally.QueuedBytes(s.pulse)-bytes), 0)
}

// SubscriberStopped follows Leave and a wake-up, and waits to find out whether the subscriber is.
func (s *Sender) SubscriberStopped() bool {
	return !s.board.AwaitOwner(func() bool { return s.board.Heartbeats() != s.pulse })
}
