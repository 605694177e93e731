package main

// #include "private.h"
import "C"

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/internal/release"
	"github.com/samepage-ipc/samepage/ipc"
)

// A handle is, from its high bits down: a generation, its table's kind, a shard
// and an index. The slot keeps the whole number, so one comparison checks it all.
type handle = C.uint64_t

const (
	indexBits = 23
	shardBits = 5
	kindShift = indexBits + shardBits
	kindBits  = 4

	oneGeneration = 1 << (kindShift + kindBits)
)

// table gives out handles to values. A publisher's loans, or a subscriber's
// samples, are in the shard of its own number, so threads seldom share a lock.
type table[T any] struct {
	noun   string // for errors
	kind   handle
	shards [1 << shardBits]shard[T]
}

type shard[T any] struct {
	gate   gate.Gate                  // half the atomic instructions of a mutex
	recent atomic.Pointer[slot[T]]    // a copy of a live slot, which get reads without the gate; set and cleared within the gate
	slots  atomic.Pointer[[]*slot[T]] // grows within the gate
	free   []*slot[T]
	_      [64]byte // pads it to 128 bytes, so that shards share no cache line
}

// A slot is free, live, or in the hands of the one call that reserved or revoked it. That call needs
// no lock, so it can do its locking at a time when no peer is waiting for it.
type slot[T any] struct {
	live    uint64       // id while the slot is live, and otherwise 0; stored by issue, and swapped by revoke
	lockers atomic.Int32 // the calls of withLocked that hold mu, or are about to
	mu      sync.Mutex
	id      handle // the latest handle that was issued for the slot
	value   T
}

var (
	sessions    = table[*ipc.Session]{noun: "session", kind: 1}
	publishers  = table[*publisher]{noun: "publisher", kind: 2}
	subscribers = table[*subscriber]{noun: "subscriber", kind: 3}
	loans       = table[loan]{noun: "loan", kind: 4}
	samples     = table[sample]{noun: "sample", kind: 5}
	clients     = table[*client]{noun: "client", kind: 6}
	streams     = table[*stream]{noun: "stream", kind: 7}
	servers     = table[*server]{noun: "server", kind: 8}
	requests    = table[*request]{noun: "request", kind: 9}
)

func (t *table[T]) shardOf(id handle) *shard[T] { return &t.shards[id>>indexBits%(1<<shardBits)] }

// reserve returns an empty slot in the same shard as the handle near, to issue or free.
func (t *table[T]) reserve(near handle) *slot[T] {
	s := t.shardOf(near)
	s.gate.Enter()
	e := t.pop(s, near)
	s.gate.Leave()
	return e
}

// reserveAll is reserve for several slots, with one entry to the gate.
func (t *table[T]) reserveAll(near handle, into []*slot[T]) {
	s := t.shardOf(near)
	s.gate.Enter()
	for i := range into {
		into[i] = t.pop(s, near)
	}
	s.gate.Leave()
}

// pop takes a free slot, and adds one first if there is none. It needs the gate.
func (t *table[T]) pop(s *shard[T], near handle) *slot[T] {
	if len(s.free) == 0 {
		t.grow(s, near)
	}
	last := len(s.free) - 1
	e := s.free[last]
	s.free = s.free[:last]
	return e
}

// grow adds a free slot to a shard. It needs the gate.
func (t *table[T]) grow(s *shard[T], near handle) {
	var slots []*slot[T]
	if all := s.slots.Load(); all != nil {
		slots = *all
	}
	if len(slots) == 1<<indexBits {
		panic("samepage: over 8 million handles of one " + t.noun + " table are in use; they are being leaked")
	}
	const shardMask = (1<<shardBits - 1) << indexBits
	e := &slot[T]{id: t.kind<<kindShift | near&shardMask | handle(len(slots))}
	s.slots.Store(new(append(slots, e)))
	s.free = append(s.free, e)
}

// issue makes a reserved or revoked slot live, under a new handle.
func (e *slot[T]) issue() handle {
	id := e.id + oneGeneration
	e.id = id
	release.Store64(&e.live, uint64(id)) // pairs with the loads in revoke and get, which then see the value
	return id
}

// at returns the slot with a handle's index, whether or not the handle is stale, or nil if there is
// none.
func (s *shard[T]) at(id handle) *slot[T] {
	if all, index := s.slots.Load(), int(id%(1<<indexBits)); all != nil && index < len(*all) && id != 0 {
		return (*all)[index]
	}
	return nil
}

// revoke makes a handle stale and returns its slot, to issue again or free. It returns nil if the
// handle was stale already. It waits for any withLocked that is under way.
func (t *table[T]) revoke(id handle) *slot[T] {
	e := t.shardOf(id).at(id)
	if e == nil {
		return nil
	}
	if won := atomic.CompareAndSwapUint64(&e.live, uint64(id), 0); !won {
		return nil
	}
	// This pairs with withLocked, which adds to lockers and then loads live: one that is not
	// counted here finds the handle stale.
	if e.lockers.Load() != 0 {
		e.mu.Lock()
		e.mu.Unlock() //nolint:staticcheck // it only waits
	}
	return e
}

// free returns a reserved or revoked slot to its shard. It does nothing with nil.
func (t *table[T]) free(e *slot[T]) {
	if e == nil {
		return
	}
	s := t.shardOf(e.id)
	s.gate.Enter()
	s.push(e)
	s.gate.Leave()
}

// freeAll is free for several slots, with one entry to the gate for those in a row that share a shard.
func (t *table[T]) freeAll(slots []*slot[T]) {
	for len(slots) > 0 {
		s := t.shardOf(slots[0].id)
		s.gate.Enter()
		for ; len(slots) > 0 && t.shardOf(slots[0].id) == s; slots = slots[1:] {
			s.push(slots[0])
		}
		s.gate.Leave()
	}
}

// push clears a slot and makes it free. It needs the gate.
func (s *shard[T]) push(e *slot[T]) {
	if recent := s.recent.Load(); recent != nil && recent.id == e.id {
		s.recent.Store(nil)
	}
	e.value = *new(T)
	s.free = append(s.free, e)
}

// add puts a value in the same shard as the handle near.
func (t *table[T]) add(near handle, value T) handle {
	e := t.reserve(near)
	e.value = value
	return e.issue()
}

// get returns a copy of a handle's value. It is only for tables whose values never change while they
// are live.
func (t *table[T]) get(id handle) (value T, err error) {
	s := t.shardOf(id)
	recent := s.recent.Load()
	if recent != nil && recent.id == id {
		return recent.value, nil
	}
	s.gate.Enter()
	e := s.at(id)
	if e == nil || atomic.LoadUint64(&e.live) != uint64(id) {
		s.gate.Leave()
		return value, t.staleError()
	}
	value = e.value
	if recent == nil { // the first handle stays cached, or else two that alternate would allocate at each call
		s.recent.Store(&slot[T]{id: id, value: value})
	}
	s.gate.Leave()
	return value, nil
}

// withLocked calls f on a loan or a sample in place. A revoke of the handle waits until f has
// returned.
func (t *table[T]) withLocked(id handle, f func(*T) error) error {
	e := t.shardOf(id).at(id)
	if e == nil {
		return t.staleError()
	}
	e.lockers.Add(1)
	defer e.lockers.Add(-1)
	e.mu.Lock()
	defer e.mu.Unlock()
	if atomic.LoadUint64(&e.live) != uint64(id) {
		return t.staleError()
	}
	return f(&e.value)
}

// take returns a handle's value, and makes the handle stale.
func (t *table[T]) take(id handle) (value T, err error) {
	e := t.revoke(id)
	if e == nil {
		return value, t.staleError()
	}
	value = e.value
	t.free(e)
	return value, nil
}

func (t *table[T]) staleError() error {
	return kindError{fmt.Sprintf("samepage: the %s has been closed or used up, or never was one", t.noun), ipc.ErrStale}
}

// with calls f on a handle's value, and returns the status. It is for calls that need not be fast.
func (t *table[T]) with(id handle, f func(T) error) C.int {
	value, err := t.get(id)
	if err == nil {
		err = f(value)
	}
	return status(err)
}

// closeWith is with, but makes the handle stale first.
func (t *table[T]) closeWith(id handle, f func(T) error) C.int {
	value, err := t.take(id)
	if err == nil {
		err = f(value)
	}
	return status(err)
}

// open adds a long-lived value, such as a publisher. Successive ones go to successive shards.
func (t *table[T]) open(value T) handle { return t.add(handle(opened.Add(1))<<indexBits, value) }

// opened counts the long-lived values of all tables.
var opened atomic.Uint32
