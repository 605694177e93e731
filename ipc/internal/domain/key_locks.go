package domain

import (
	"fmt"
	"hash/fnv"
	"os"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// keyLocks is an index from keys to sessions that the kernel keeps.
//
// In a large domain, reading every session's declarations would make joining quadratic. So for each
// key that it has ever declared, a session holds a read lock on one byte of the domain's directory.
// The kernel finds the locks in a range, and removes them with their owner. A lock's offset is
//
//	bit 62     44      0
//	    | role | hash | session's number |
//
// A session locks a key before it writes the declaration, and searches for locks afterwards. So of
// two that race, at least one finds the other.
type keyLocks struct {
	domain *os.File // the domain's directory
	number uint64   // the session's, from which its ID follows
	held   keySet
}

const (
	numberBits = 44
	hashBits   = 18
	// wildHash is the hash of every expression with wildcards.
	wildHash = 0
	// maxHashes is how many keys of one role are told apart, since the kernel's list of locks is linear.
	maxHashes = 32
	// smallDomain is how many sessions take no longer to read than locks take to find.
	smallDomain = 64
)

// sessionID spreads a session's number over the 16 digits of its directory's name.
func sessionID(number uint64) string { return fmt.Sprintf("%016x", number*0x9e3779b97f4a7c15) }

// cover locks the keys of some declarations, before those are written.
func (k *keyLocks) cover(declarations []Declaration) error {
	for _, d := range declarations {
		hash, missing := k.held.missing(d.Role, d.Key)
		if !missing {
			continue
		}
		if err := k.lock(d.Role, hash); err != nil {
			return err
		}
		k.held[d.Role][hash] = true
		fault.At("declare/marked")
	}
	return nil
}

// inherit locks all that an earlier directory of the session had locked. Those who knew that one
// then find this one, whatever it still declares.
func (k *keyLocks) inherit(held keySet) error {
	for role, hashes := range held {
		for hash := range hashes {
			if err := k.lock(role, hash); err != nil {
				return err
			}
		}
	}
	k.held = held
	return nil
}

func (k *keyLocks) lock(role Role, hash uint32) error {
	return setLock(k.domain, unix.Flock_t{Type: unix.F_RDLCK, Start: int64(spanOf(role, hash).from + k.number), Len: 1})
}

// search returns the directories of the other sessions whose declarations may meet some keys.
// It is false if all should be read instead, since the domain is small or many match.
func (k *keyLocks) search(wanted keySet) (names []string, ok bool) {
	if !k.domainIsLarge() {
		return nil, false
	}
	// The kernel reports one lock of a range, so each find splits its range in two.
	spans := wanted.spans()
	for len(spans) > 0 {
		s := spans[len(spans)-1]
		spans = spans[:len(spans)-1]
		if s.from == s.to {
			continue
		}
		lock := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(s.from), Len: int64(s.to - s.from)}
		if err := unix.FcntlFlock(k.domain.Fd(), unix.F_OFD_GETLK, &lock); err != nil {
			return nil, false
		}
		if lock.Type == unix.F_UNLCK {
			continue
		}
		if lock.Len != 1 || len(names) == smallDomain { // a longer lock is some other program's
			return nil, false
		}
		at := uint64(lock.Start)
		names = append(names, sessionID(at%(1<<numberBits))+liveSuffix)
		spans = append(spans, span{s.from, at}, span{at + 1, s.to})
	}
	return names, true
}

func (k *keyLocks) domainIsLarge() bool {
	if k.domain == nil {
		return false
	}
	var stat unix.Stat_t
	err := unix.Fstat(int(k.domain.Fd()), &stat)
	return err == nil && stat.Nlink > smallDomain // a directory has a hard link for each subdirectory
}

func (k *keyLocks) close() {
	if k.domain != nil {
		_ = k.domain.Close() // a lock that a forked child keeps only leads to no directory
		k.domain = nil
	}
}

// keySet is the hashes of some keys, for each role. Past maxHashes, wildHash stands for all.
type keySet map[Role]map[uint32]bool

func newKeySet() keySet { return keySet{Publisher: {}, Subscriber: {}} }

func hashOf(key string) uint32 {
	if !keyexpr.IsConcrete(key) {
		return wildHash
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(key)) // it never fails
	return 1 + hash.Sum32()%(1<<hashBits-1)
}

// missing returns the hash to add for a key, unless the set covers it.
func (s keySet) missing(role Role, key string) (hash uint32, missing bool) {
	hashes := s[role]
	hash = hashOf(key)
	switch {
	case hashes[hash] || hashes[wildHash]:
		return 0, false
	case len(hashes) == maxHashes:
		return wildHash, true
	}
	return hash, true
}

// counterparts returns the keys under which to search for those whom some declarations concern.
func counterparts(declarations []Declaration) keySet {
	s := newKeySet()
	add := func(role Role, key string) {
		if hash, missing := s.missing(role, key); missing {
			s[role][hash] = true
		}
	}
	for _, d := range declarations {
		if d.Role == Subscriber {
			add(Publisher, d.Key)
		}
		if d.Role == Publisher || d.Group != "" { // members are compared with each other
			add(Subscriber, d.Key)
		}
	}
	return s
}

// span is a range of lock offsets.
type span struct{ from, to uint64 }

// spanOf returns where all sessions lock one hash.
func spanOf(role Role, hash uint32) span {
	from := uint64(hash) << numberBits
	if role == Subscriber {
		from |= 1 << (hashBits + numberBits)
	}
	return span{from, from + 1<<numberBits}
}

// spans returns where the locks lie of the declarations that may meet the set's keys.
func (s keySet) spans() (spans []span) {
	for role, hashes := range s {
		wild := spanOf(role, wildHash)
		if hashes[wildHash] {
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
