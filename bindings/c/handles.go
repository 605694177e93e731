package main

// #include "private.h"
import "C"

import (
	"fmt"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/internal/gate"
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
	noun   string
	kind   handle
	shards [1 << shardBits]shard[T]
}

type shard[T any] struct {
	gate   gate.Gate               // half the atomic instructions of a mutex
	recent atomic.Pointer[slot[T]] // a copy of one that get found; set and cleared within the gate
	slots  []slot[T]
	free   []uint32
	_      [48]byte // to 128
}

type slot[T any] struct {
	id    handle
	live  bool
	value T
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
	calls       = table[*call]{noun: "request", kind: 9}
)

func (t *table[T]) shardOf(id handle) *shard[T] { return &t.shards[id>>indexBits%(1<<shardBits)] }

// add puts a value in the same shard as the handle near.
func (t *table[T]) add(near handle, value T) handle {
	s := t.shardOf(near)
	s.gate.Enter()
	if len(s.free) == 0 {
		index := len(s.slots)
		if index == 1<<indexBits {
			panic("samepage: over 8 million handles of one " + t.noun + " table are in use; they are being leaked")
		}
		first := t.kind<<kindShift | near&((1<<shardBits-1)<<indexBits) | handle(index)
		s.slots, s.free = append(s.slots, slot[T]{id: first}), append(s.free, uint32(index))
	}
	last := len(s.free) - 1
	e := &s.slots[s.free[last]]
	s.free = s.free[:last]
	e.id += oneGeneration
	e.live, e.value = true, value
	id := e.id
	s.gate.Leave()
	return id
}

func (s *shard[T]) find(id handle) *slot[T] {
	if index := int(id % (1 << indexBits)); index < len(s.slots) && s.slots[index].id == id && s.slots[index].live {
		return &s.slots[index]
	}
	return nil
}

func (t *table[T]) get(id handle) (value T, err error) {
	s := t.shardOf(id)
	recent := s.recent.Load()
	if recent != nil && recent.id == id {
		return recent.value, nil
	}
	s.gate.Enter()
	e := s.find(id)
	if e != nil {
		if value = e.value; recent == nil { // a shard's first user keeps it, so two never take turns allocating
			s.recent.Store(new(*e))
		}
	}
	s.gate.Leave()
	if e == nil {
		err = t.stale()
	}
	return value, err
}

// take is get, and makes the handle stale.
func (t *table[T]) take(id handle) (value T, err error) {
	s := t.shardOf(id)
	s.gate.Enter()
	e := s.find(id)
	if e != nil {
		value, e.value, e.live = e.value, value, false
		if recent := s.recent.Load(); recent != nil && recent.id == id {
			s.recent.Store(nil)
		}
		s.free = append(s.free, uint32(id%(1<<indexBits)))
	}
	s.gate.Leave()
	if e == nil {
		err = t.stale()
	}
	return value, err
}

func (t *table[T]) stale() error {
	return kindError{fmt.Sprintf("samepage: the %s has been closed or used up, or never was one", t.noun), ipc.ErrStale}
}

// with calls f on a handle's value, for calls that need not be quick.
func (t *table[T]) with(id handle, f func(T) error) C.int {
	value, err := t.get(id)
	if err == nil {
		err = f(value)
	}
	return status(err)
}

// closing is with, and makes the handle stale first.
func (t *table[T]) closing(id handle, f func(T) error) C.int {
	value, err := t.take(id)
	if err == nil {
		err = f(value)
	}
	return status(err)
}

// open adds a long-lived value, to each shard in turn.
func (t *table[T]) open(value T) handle { return t.add(handle(opened.Add(1))<<indexBits, value) }

var opened atomic.Uint32
