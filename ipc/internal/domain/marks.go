package domain

import (
	"fmt"
	"hash/fnv"
	"os"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// In a large domain, reading every entry would make joining quadratic. So each session also marks
// the keys that it has ever claimed, with read locks on single bytes of the domain's directory. The
// kernel finds those in a range, and removes them with their owner. A lock's offset is
//
//	bit 62     44      0
//	    | role | hash | entry's number |
//
// A session marks a key before it writes the claim, and looks for marks afterwards. So of two that
// race, at least one finds the other.

const (
	numberBits = 44
	hashBits   = 18
	// anyKey is the hash of every expression with wildcards.
	anyKey = 0
	// maxMarks is how many keys of one role are told apart, since the kernel's list of locks is linear.
	maxMarks = 32
)

// entryID spreads an entry's number over its 16 digits.
func entryID(number uint64) string { return fmt.Sprintf("%016x", number*0x9e3779b97f4a7c15) }

func hashOf(key string) uint32 {
	if !keyexpr.IsConcrete(key) {
		return anyKey
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(key)) // it never fails
	return 1 + hash.Sum32()%(1<<hashBits-1)
}

// keySet is the hashes of some keys, for each role. Past maxMarks, anyKey stands for all.
type keySet map[Role]map[uint32]bool

func newKeySet() keySet { return keySet{Publisher: {}, Subscriber: {}} }

// lacks returns the hash to add for a key, unless the set covers it.
func (s keySet) lacks(role Role, key string) (hash uint32, lacks bool) {
	hashes, hash := s[role], hashOf(key)
	if hashes[hash] || hashes[anyKey] {
		return 0, false
	}
	if len(hashes) == maxMarks {
		return anyKey, true
	}
	return hash, true
}

// counterparts returns the keys at which to look for those whom some claims concern.
func counterparts(claims []Declaration) keySet {
	s := newKeySet()
	add := func(role Role, key string) {
		if hash, lacks := s.lacks(role, key); lacks {
			s[role][hash] = true
		}
	}
	for _, c := range claims {
		if c.Role == Subscriber {
			add(Publisher, c.Key)
		}
		if c.Role == Publisher || c.Group != "" { // members are compared with each other
			add(Subscriber, c.Key)
		}
	}
	return s
}

// span is a range of offsets.
type span struct{ from, to uint64 }

func spanOf(role Role, hash uint32) span {
	from := uint64(hash) << numberBits
	if role == Subscriber {
		from |= 1 << (hashBits + numberBits)
	}
	return span{from, from + 1<<numberBits}
}

// spans returns where the marks are of the claims that may meet the set's keys.
func (s keySet) spans() (spans []span) {
	for role, hashes := range s {
		wild := spanOf(role, anyKey)
		if hashes[anyKey] {
			spans = append(spans, span{wild.from, spanOf(role, 1<<hashBits-1).to})
			continue
		}
		for hash := range hashes {
			spans = append(spans, spanOf(role, hash))
		}
		if len(hashes) > 0 {
			spans = append(spans, wild)
		}
	}
	return spans
}

// mark precedes the writing of claims.
func (e *SessionDir) mark(claims []Declaration) error {
	for _, c := range claims {
		if hash, lacks := e.marked.lacks(c.Role, c.Key); lacks {
			if err := e.markHash(c.Role, hash); err != nil {
				return err
			}
			e.marked[c.Role][hash] = true
			fault.At("declare/marked")
		}
	}
	return nil
}

func (e *SessionDir) markHash(role Role, hash uint32) error {
	lock := unix.Flock_t{Type: unix.F_RDLCK, Start: int64(spanOf(role, hash).from + e.number), Len: 1}
	return os.NewSyscallError("fcntl(F_OFD_SETLK)", unix.FcntlFlock(e.directory.Fd(), unix.F_OFD_SETLK, &lock))
}

// inheritMarks lets those who knew an earlier entry of the session find this one, whatever it still claims.
func (e *SessionDir) inheritMarks(marked keySet) error {
	for role, hashes := range marked {
		for hash := range hashes {
			if err := e.markHash(role, hash); err != nil {
				return err
			}
		}
	}
	e.marked = marked
	return nil
}

// fewEntries take no longer to read than marks take to find.
const fewEntries = 64

// find returns the names of the other entries that may have claims which meet some keys.
// It is false if every entry should be read instead, since the domain has few or many match.
func (e *SessionDir) find(wanted keySet) (names []string, ok bool) {
	var stat unix.Stat_t
	if e.directory == nil || unix.Fstat(int(e.directory.Fd()), &stat) != nil || stat.Nlink <= fewEntries { // a link for each subdirectory
		return nil, false
	}
	for spans := wanted.spans(); len(spans) > 0; {
		s := spans[len(spans)-1]
		spans = spans[:len(spans)-1]
		if s.from == s.to {
			continue
		}
		lock := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(s.from), Len: int64(s.to - s.from)}
		if unix.FcntlFlock(e.directory.Fd(), unix.F_OFD_GETLK, &lock) != nil {
			return nil, false
		}
		if lock.Type == unix.F_UNLCK {
			continue
		}
		if lock.Len != 1 || len(names) == fewEntries { // a longer lock is some other program's
			return nil, false
		}
		at := uint64(lock.Start)
		names = append(names, entryID(at%(1<<numberBits))+live)
		spans = append(spans, span{s.from, at}, span{at + 1, s.to})
	}
	return names, true
}
