package link

import "structs"

// Return hands samples of one block back to the publisher. The subscriber writes it. While a
// Released one is the last in its queue, the subscriber may set more of its bits.
type Return struct {
	_     structs.HostLayout
	Block uint32
	Kind  ReturnKind
	Units uint64 // a bit for the first unit of each sample
}

// ReturnKind says what became of returned samples.
type ReturnKind uint32

// Only a member of a group uses the kinds other than Released, for one job at a time. After
// Acknowledged, Forfeited or Declined it may still read the buffer, which the publisher keeps
// pinned until a second return says Unpinned.
const (
	Released     ReturnKind = iota // the subscriber has finished with the samples
	Overflowed                     // the member's Ring dropped the job unread
	Acknowledged                   // the job is done
	Forfeited                      // the job was tried, and is not done
	Declined                       // the job was not started
	Unpinned                       // the member has stopped reading the buffer
)
