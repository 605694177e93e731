package tensor

import (
	"slices"
	"sync"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/fence"
)

// A stream that waits for a tensor goes on even if that is abandoned, and then
// computes from unfinished bytes. What it commits must be abandoned too.
//
// Nobody tells us what is computed from what, so an input counts for every commit on
// its stream until the stream has moved on: the input is released, and the stream has
// waited for another. Even then it stops counting only for publishers that have
// committed since, or for all if the program has been told of the abandonment. So each
// output of a stage recovers with the next good input, and none escapes a bad one.

// input is a tensor that was pending when a stream was made to wait for it.
type input struct {
	reader   reader
	fence    fence.Fence
	holder   *sampleState // nil once it is released
	reported bool         // the program has seen that it is abandoned
	// committed is the publishers that have committed since the wait. For the first
	// movedOn of them, it no longer counts.
	committed []ipc.Source
	movedOn   int
}

// inputList is for the whole process, as streams are.
type inputList struct {
	mu    sync.Mutex
	all   []input // oldest first
	spare [][]ipc.Source
}

var inputs inputList

// waited follows a stream's being made to wait for a sample.
func (l *inputList) waited(r reader, f fence.Fence, holder *sampleState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	spoiled := false
	for i := len(l.all) - 1; i >= 0; i-- {
		in := &l.all[i]
		if in.reader != r || in.holder != nil {
			continue
		}
		in.movedOn = len(in.committed)
		if in.reported || spoiled { // a later abandoned input counts wherever this one would
			l.all = slices.Delete(l.all, i, i+1)
		} else {
			spoiled = in.fence.State() == fence.Abandoned
		}
	}
	if f.State() == fence.Written {
		return
	}
	in := input{reader: r, fence: f, holder: holder}
	if last := len(l.spare) - 1; last >= 0 {
		in.committed, l.spare = l.spare[last], l.spare[:last]
	}
	l.all = append(l.all, in)
}

// committing calls depend for each input of a tensor that a stream is about to commit.
func (l *inputList) committing(r reader, publisher ipc.Source, depend func(fence.Fence)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.all {
		in := &l.all[i]
		if in.reader != r || slices.Contains(in.committed[:in.movedOn], publisher) || in.fence.State() == fence.Written {
			continue
		}
		if !slices.Contains(in.committed, publisher) {
			in.committed = append(in.committed, publisher)
		}
		depend(in.fence)
	}
}

// reported follows the program's learning that a tensor is abandoned.
func (l *inputList) reported(f fence.Fence) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.all {
		if l.all[i].fence == f {
			l.all[i].reported = true
		}
	}
}

// released follows the release of a handle that streams have waited for.
func (l *inputList) released(holder *sampleState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.all {
		if l.all[i].holder == holder {
			l.all[i].holder = nil
		}
	}
}

// forgetWritten drops the inputs that have turned out whole.
func (l *inputList) forgetWritten() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = slices.DeleteFunc(l.all, func(in input) bool {
		written := in.fence.State() == fence.Written
		if written && in.committed != nil {
			l.spare = append(l.spare, in.committed[:0])
		}
		return written
	})
}
