// Package oracle judges promises 3, 4 and 5 while processes are being killed.
//
// Publishers write through an [Author], which notes in a shared [Book] when each
// publish begins and returns. Subscribers read through a [Reader], which holds
// what they get, and what they count, against that book. All use one [Key].
package oracle

import (
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/shm"
)

const (
	// Key is what every author publishes and every reader subscribes to.
	Key = "oracle/samples"
	// Seats is how many authors can write at once.
	Seats = 8
	// Priorities is how many priorities they can use, from 0.
	Priorities = 3
)

var format = shm.Format{Name: "samepage/oracle", Version: 1}

// seat numbers the samples of one author after another, from 1. Its words are
// only swapped or added to, which is a full barrier under the race detector too.
type seat struct {
	begun    atomic.Uint64 // the last sample whose publish has begun
	returned atomic.Uint64 // the last whose publish has succeeded
	settled  atomic.Uint64 // the last whose publish has returned, or never will
	doubted  atomic.Uint64 // how many of those may or may not have gone out
}

type pages struct {
	seats    [Seats]seat
	verified [Seats]atomic.Uint64
}

// Book is a file that outlives the processes that write it.
type Book struct {
	segment *shm.Segment
	*pages
}

// Create makes an empty book.
func Create(path string) (*Book, error) {
	return newBook(shm.Create(path, format, int(unsafe.Sizeof(pages{})), 0o600))
}

// Open maps a book.
func Open(path string) (*Book, error) { return newBook(shm.Open(path, format, shm.ReadWrite)) }

func newBook(segment *shm.Segment, err error) (*Book, error) {
	if err != nil {
		return nil, err
	}
	return &Book{segment, (*pages)(unsafe.Pointer(&segment.Bytes()[0]))}, nil
}

// Close unmaps the book.
func (b *Book) Close() error { return b.segment.Close() }

// Vacate follows the death of a seat's author, and reports whether that came
// within a publish.
func (b *Book) Vacate(seat int) bool {
	s := &b.seats[seat]
	begun := s.begun.Load()
	unsettled := begun - s.settled.Load()
	s.doubted.Add(unsettled)
	s.settled.Swap(begun)
	return unsettled != 0
}

// Settled returns the number of a seat's last sample whose publish is over.
func (b *Book) Settled(seat int) uint64 { return b.seats[seat].settled.Load() }

// Verified returns how many samples the readers with that tally have checked.
func (b *Book) Verified(tally int) uint64 { return b.verified[tally].Load() }

// positions has a sample's number for each seat.
type positions [Seats]uint64

func (p positions) sum() (total int64) {
	for _, n := range p {
		total += int64(n)
	}
	return total
}

func (b *Book) load(word func(*seat) *atomic.Uint64) (p positions) {
	for i := range p {
		p[i] = word(&b.seats[i]).Load()
	}
	return p
}

func begun(s *seat) *atomic.Uint64    { return &s.begun }
func returned(s *seat) *atomic.Uint64 { return &s.returned }
func settled(s *seat) *atomic.Uint64  { return &s.settled }
func doubted(s *seat) *atomic.Uint64  { return &s.doubted }
