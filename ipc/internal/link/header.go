package link

import (
	"errors"
	"structs"
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
	"github.com/samepage-ipc/samepage/shm"
)

// linkFormat identifies a link's segment.
var linkFormat = shm.Format{Name: "samepage/link", Version: 2}

// MaxLanes is the number of priorities that can have unread samples in one link.
const MaxLanes = 64

// ErrCorrupt means that the peer wrote something impossible.
var ErrCorrupt = errors.New("it corrupted its link")

// State says whether one end of a link is still in use, and if not, why. It never returns to Open.
type State uint32

// The states, with the end that may enter each.
const (
	Open      State = iota
	Closed          // either end: its user called Close
	Ended           // publisher: its user called End
	Unlinked        // publisher: the subscriber no longer matches, has left or died, or was cut off
	Draining        // subscriber: it reads what is there and wants no more
	Suspended       // publisher: it has given up a Ring's link for want of descriptors or mappings, and may make another
)

// The values of header.drainRace. A publisher's last push can race with the end of a subscriber's
// drain, and whichever end first sets the word has won.
const (
	undecided = iota
	pushWon   // the subscriber will read the push
	drainWon  // the subscriber reads no more
)

// header is the start of a link.
//
//	byte                              writer
//	  0 +-----------+-----------+
//	    | publisher | lanes     |     publisher: its state after its last push, the count after a lane's set-up
//	  8 +-----------+-----------+
//	    | wantRoom              |     publisher, before it sleeps
//	 16 +-----------------------+
//	    | flagsRaised           |     publisher, before each flag
//	 24 +-----------------------+
//	    | unfenced              |     publisher, before it leaves out the barrier after its pushes
//	128 +-----------------------+
//	    | skipped               |     publisher
//	256 +------------+----------+
//	    | subscriber | drainRace|     subscriber: its state; either end, by compare-and-swap
//	264 +------------+----------+
//	    | wantData              |     subscriber, when it stops polling the link
//	512 +-----------------------+
//	    | laneTickets           |     publisher, before it counts the lane
//	    +-----------------------+     lanes follow, from 4096
type header struct {
	_           structs.HostLayout
	publisher   atomic.Uint32 // a State
	lanes       atomic.Uint32
	wantRoom    shm.Request // asks for a flag at the next take or return
	flagsRaised atomic.Uint64
	unfenced    atomic.Uint32
	_           [100]byte
	skipped     atomic.Uint64 // samples that were meant for the subscriber and never queued
	_           [120]byte
	subscriber  atomic.Uint32 // a State
	drainRace   atomic.Uint32
	wantData    shm.Request // asks for a flag at the next push
	_           [240]byte
	laneTickets [MaxLanes]atomic.Uint64 // no sample in the lane has an earlier ticket
}

// Changing these offsets requires a new version.
var (
	_ [128]byte = [unsafe.Offsetof(header{}.skipped)]byte{}
	_ [256]byte = [unsafe.Offsetof(header{}.subscriber)]byte{}
	_ [512]byte = [unsafe.Offsetof(header{}.laneTickets)]byte{}
)

func headerOf(view *mapping.View) *header { return (*header)(unsafe.Pointer(&view.Bytes()[0])) }
