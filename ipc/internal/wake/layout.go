// Package wake is how sessions get each other's attention, and how any number
// of goroutines sleep on one futex.
//
// Each session has a [Board] in a file. A peer that has changed a link raises a
// flag for the endpoint concerned, and one that has changed a declaration or
// sent a link bumps the news counter. Either then rings the bell.
package wake

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"structs"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fallocate"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
	"github.com/samepage-ipc/samepage/shm"
)

// Slots is the number of endpoints that a session can have at once.
const Slots = 8192

// Buckets is the number of flags that each endpoint has.
const Buckets = 32

var format = shm.Format{Name: "samepage/bell", Version: 2}

// board is the content of a session's bell file.
//
//	byte                    writer
//	  0 +--------------+
//	    | news         |    peers, by atomic add
//	  8 +--------------+
//	    | declarations |    peers, by atomic add, before news
//	 16 +--------------+
//	    | crowded      |    owner
//	 64 +--------------+
//	    | admission    |    see there
//	128 +--------------+
//	    | bell         |    the owner sleeps, peers ring
//	256 +--------------+
//	    | flags        |    a word per endpoint: peers set bits, the owner clears
//	    +--------------+
//	    | turns        |    publishers add, the owner may set byClock
//	    +--------------+
//	    | tallies      |    one per endpoint; see there
//	    +--------------+
type board struct {
	_            structs.HostLayout
	news         atomic.Uint64
	declarations atomic.Uint64
	crowded      atomic.Uint32
	_            [44]byte
	admission    admission
	_            [24]byte
	bell         shm.Bell
	_            [112]byte
	flags        [Slots]atomic.Uint32
	turns        [64]Turns
	tallies      [Slots]tally
}

// Changing these numbers requires a new version.
var (
	_ [64]byte  = [unsafe.Offsetof(board{}.admission)]byte{}
	_ [128]byte = [unsafe.Offsetof(board{}.bell)]byte{}
	_ [256]byte = [unsafe.Offsetof(board{}.flags)]byte{}
)

// flagsOf gives the first endpoints a cache line each.
func (b *board) flagsOf(slot uint16) *atomic.Uint32 {
	const perLine, lines = 16, Slots / 16
	i := int(slot) % Slots
	return &b.flags[i%lines*perLine+i/lines]
}

// Board is a mapping of some session's bell file.
type Board struct {
	shared *board
	view   *mapping.View
	file   *os.File // of a session's own
}

const boardBytes = int(unsafe.Sizeof(board{}))

// CreateBoard makes a session's own board, where no peer looks yet.
func CreateBoard(path string, perm fs.FileMode) (b *Board, err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|unix.O_NONBLOCK, perm)
	if err != nil {
		return nil, err
	}
	fault.At("open/bell-created")
	if err = errors.Join(file.Chmod(perm), shm.InitFile(file, format, boardBytes)); err == nil {
		err = allocate(file, 0, unsafe.Offsetof(board{}.tallies))
	}
	if err == nil {
		b, err = AttachBoard(file)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	b.file = file
	b.shared.news.Store(1) // zero is left to mean "never"
	return b, nil
}

// allocate precedes any write to a part of a board, which on a full file system would fault.
func allocate(file *os.File, offset, size uintptr) error {
	if err := fallocate.Range(file, 0, int64(shm.HeaderSize+offset), int64(size)); err != nil {
		return &os.PathError{Op: "allocate", Path: file.Name(), Err: err}
	}
	return nil
}

// OpenBoard maps a peer's board by name.
func OpenBoard(path string) (*Board, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0) // opening a pipe must not hang
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // nothing was written through it
	return AttachBoard(file)
}

// AttachBoard maps a peer's board from its descriptor.
func AttachBoard(file *os.File) (*Board, error) {
	view, err := mapping.Open(file, mapping.Options{Format: format, Access: shm.ReadWrite, Bytes: boardBytes, Dense: true})
	if err != nil {
		return nil, err
	}
	if view.Size() != boardBytes {
		view.Close()
		return nil, fmt.Errorf("%w: a bell file of %d bytes", shm.ErrFormat, view.Size())
	}
	return &Board{shared: (*board)(unsafe.Pointer(&view.Bytes()[0])), view: view}, nil
}

// File returns the descriptor of a session's own board.
func (b *Board) File() *os.File { return b.file }

// Close unmaps the board.
func (b *Board) Close() error {
	b.view.Close()
	file := b.file
	if b.file = nil; file == nil {
		return nil
	}
	return file.Close()
}

// News returns a counter that moves when the session has something to catch up on.
func (b *Board) News() uint64 { return b.shared.news.Load() }

// AnnounceLink follows the sending of a link. It pairs with the load of the news
// in every publish and receive.
func (b *Board) AnnounceLink() {
	b.shared.news.Add(1)
	fault.At("news/counted")
	b.shared.bell.Ring()
}

// AnnounceDeclaration follows a change to the caller's declarations. It pairs
// with the loads in catching up, which come in the opposite order.
func (b *Board) AnnounceDeclaration() {
	b.shared.declarations.Add(1)
	fault.At("news/declaration-counted")
	b.AnnounceLink()
}

// Flag tells an endpoint to look at the links in one bucket. It pairs with
// [Point.TakeFlags].
func (b *Board) Flag(slot uint16, bucket uint8) {
	b.shared.flagsOf(slot).Or(1 << (bucket % Buckets))
	if fault.Enabled {
		fault.At("flag/set")
	}
	b.shared.bell.Ring()
}
