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

// MaxWaiters is the number of publishers and subscribers that a session can have at once.
const MaxWaiters = 8192

// Buckets is the number of flags that each waiter has. A flag stands for all the links in its bucket.
const Buckets = 32

var format = shm.Format{Name: "samepage/bell", Version: 3}

// layout is a control block as it lies in its file. The owner is the session that made it.
//
//	byte                      writer
//	  0 +----------------+
//	    | generation     |    peers, by atomic add
//	  8 +----------------+
//	    | declarations   |    peers, by atomic add, before generation
//	 16 +----------------+
//	    | outOfMappings  |    owner
//	 64 +----------------+
//	    | admission      |    see there
//	128 +----------------+
//	    | bell           |    the owner sleeps, peers ring
//	256 +----------------+
//	    | flags          |    a word per waiter: peers set bits, the owner clears
//	    +----------------+
//	    | tickets        |    publishers add, the owner may set byClock
//	    +----------------+
//	    | subscribers    |    a record per waiter; see there
//	    +----------------+
type layout struct {
	_             structs.HostLayout
	generation    atomic.Uint64
	declarations  atomic.Uint64
	outOfMappings atomic.Uint32
	_             [44]byte
	admission     admission
	_             [24]byte
	bell          shm.Bell
	_             [112]byte
	flags         [MaxWaiters]atomic.Uint32
	tickets       [64]TicketCounter
	subscribers   [MaxWaiters]subscriberRecord
}

// Changing these numbers requires a new version.
var (
	_ [64]byte  = [unsafe.Offsetof(layout{}.admission)]byte{}
	_ [128]byte = [unsafe.Offsetof(layout{}.bell)]byte{}
	_ [256]byte = [unsafe.Offsetof(layout{}.flags)]byte{}
)

const controlBytes = int(unsafe.Sizeof(layout{}))

// flagsOf returns a waiter's flags. They are spread so that the first waiters have a cache line each.
func (l *layout) flagsOf(waiter uint16) *atomic.Uint32 {
	const perLine, lines = 16, MaxWaiters / 16
	i := int(waiter) % MaxWaiters
	return &l.flags[i%lines*perLine+i/lines]
}

// Control is a mapping of some session's control block.
type Control struct {
	shared *layout
	view   *mapping.View
	file   *os.File // nil unless the caller's session is the owner
}

// CreateControl makes a session's own control block, at a path where no peer looks yet.
func CreateControl(path string, perm fs.FileMode) (*Control, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|unix.O_NONBLOCK, perm)
	if err != nil {
		return nil, err
	}
	fault.At("open/bell-created")
	c, err := initControl(file, perm)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	c.file = file
	c.shared.generation.Store(1) // zero is left to mean "never"
	return c, nil
}

func initControl(file *os.File, perm fs.FileMode) (*Control, error) {
	if err := errors.Join(file.Chmod(perm), shm.InitFile(file, format, controlBytes)); err != nil {
		return nil, err
	}
	if err := allocate(file, 0, unsafe.Offsetof(layout{}.subscribers)); err != nil {
		return nil, err
	}
	return AttachControl(file)
}

// allocate reserves file space for a part of a control block. Without it, a write to that
// part would fault on a full file system.
func allocate(file *os.File, offset, size uintptr) error {
	if err := fallocate.Range(file, 0, int64(shm.HeaderSize+offset), int64(size)); err != nil {
		return &os.PathError{Op: "allocate", Path: file.Name(), Err: err}
	}
	return nil
}

// OpenControl maps a peer's control block by name.
func OpenControl(path string) (*Control, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0) // opening a pipe must not hang
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // nothing was written through it
	return AttachControl(file)
}

// AttachControl maps a peer's control block from its descriptor.
func AttachControl(file *os.File) (*Control, error) {
	view, err := mapping.Open(file, mapping.Options{Format: format, Access: shm.ReadWrite, Bytes: controlBytes, Dense: true})
	if err != nil {
		return nil, err
	}
	if view.Size() != controlBytes {
		view.Close()
		return nil, fmt.Errorf("%w: a bell file of %d bytes", shm.ErrFormat, view.Size())
	}
	return &Control{shared: (*layout)(unsafe.Pointer(&view.Bytes()[0])), view: view}, nil
}

// File returns the descriptor of a session's own control block.
func (c *Control) File() *os.File { return c.file }

// Close unmaps the control block.
func (c *Control) Close() error {
	c.view.Close()
	file := c.file
	if file == nil {
		return nil
	}
	c.file = nil
	return file.Close()
}

// Generation returns a counter that moves whenever the session has something to catch up with.
func (c *Control) Generation() uint64 { return c.shared.generation.Load() }

// AnnounceLink tells the session that the caller has sent it a link. It pairs with the load
// of the generation in every publish and receive.
func (c *Control) AnnounceLink() {
	c.shared.generation.Add(1)
	fault.At("news/counted")
	c.shared.bell.Ring()
}

// AnnounceDeclaration tells the session that the caller's declarations have changed. It pairs
// with the loads of [Hub.Generation] and [Hub.Declarations], which come in the opposite order.
func (c *Control) AnnounceDeclaration() {
	c.shared.declarations.Add(1)
	fault.At("news/declaration-counted")
	c.AnnounceLink()
}

// Flag tells one of the session's waiters to look at the links in a bucket. It pairs with
// [Waiter.TakeFlags].
func (c *Control) Flag(waiter uint16, bucket uint8) {
	c.shared.flagsOf(waiter).Or(1 << (bucket % Buckets))
	if fault.Enabled {
		fault.At("flag/set")
	}
	c.shared.bell.Ring()
}
