package tensor

import (
	"slices"
	"sync"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/fence"
)

// A stream that waits for a tensor goes on even if that tensor is abandoned, and then computes
// from unfinished bytes. What it commits must therefore be abandoned too.
//
// The program does not say what is computed from what, so an input counts for every commit on its
// stream until the stream has moved on: the input is released, and the stream has waited for
// another. Even then it stops counting only for publishers that have committed since, or for all if
// the program has been told of the abandonment. Each output of a stage thus recovers with the next
// good input, and none escapes a bad one.

// input is a tensor that was pending when a stream was made to wait for it.
type input struct {
	stream   deviceStream
	fence    fence.Fence
	holder   *sampleState // nil once it is released
	reported bool         // the program has seen that it is abandoned
	// committed is the publishers that have committed on the stream since the wait. The first
	// exempt of them did so before the stream moved on, and the input does not count for them again.
	committed []ipc.Source
	exempt    int
}

// countsFor reports whether a tensor that a publisher commits on a stream depends on the input.
func (in *input) countsFor(stream deviceStream, publisher ipc.Source) bool {
	return in.stream == stream && !slices.Contains(in.committed[:in.exempt], publisher) && in.fence.State() != fence.Written
}

// inputTracker records which unfinished tensors each stream has waited for.
type inputTracker struct {
	mu         sync.Mutex
	all        []input        // oldest first
	freeSlices [][]ipc.Source // for input.committed, so that tracking does not allocate
}

// inputs is for the whole process, as streams are.
var inputs inputTracker

// add records that a stream has been made to wait for a sample's fence.
func (t *inputTracker) add(stream deviceStream, f fence.Fence, holder *sampleState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.moveOn(stream)
	if f.State() == fence.Written {
		return
	}
	in := input{stream: stream, fence: f, holder: holder}
	if last := len(t.freeSlices) - 1; last >= 0 {
		in.committed = t.freeSlices[last]
		t.freeSlices = t.freeSlices[:last]
	}
	t.all = append(t.all, in)
}

// moveOn exempts publishers from a stream's released inputs, and removes the inputs that can
// affect no further commit. It needs the lock.
func (t *inputTracker) moveOn(stream deviceStream) {
	laterAbandoned := false // such an input counts wherever an earlier one would
	for i := len(t.all) - 1; i >= 0; i-- {
		in := &t.all[i]
		if in.stream != stream || in.holder != nil {
			continue
		}
		in.exempt = len(in.committed)
		if in.reported || laterAbandoned {
			t.all = slices.Delete(t.all, i, i+1)
		} else {
			laterAbandoned = in.fence.State() == fence.Abandoned
		}
	}
}

// forCommit records that a publisher is about to commit a tensor on a stream, and calls depend
// for each of that tensor's inputs.
func (t *inputTracker) forCommit(stream deviceStream, publisher ipc.Source, depend func(fence.Fence)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.all {
		in := &t.all[i]
		if !in.countsFor(stream, publisher) {
			continue
		}
		if !slices.Contains(in.committed, publisher) {
			in.committed = append(in.committed, publisher)
		}
		depend(in.fence)
	}
}

// markReported records that the program has been told that a tensor is abandoned.
func (t *inputTracker) markReported(f fence.Fence) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.all {
		if t.all[i].fence == f {
			t.all[i].reported = true
		}
	}
}

// markReleased records the release of a handle that streams have waited for.
func (t *inputTracker) markReleased(holder *sampleState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.all {
		if t.all[i].holder == holder {
			t.all[i].holder = nil
		}
	}
}

// removeWritten removes the inputs that have turned out to be whole.
func (t *inputTracker) removeWritten() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all = slices.DeleteFunc(t.all, func(in input) bool {
		written := in.fence.State() == fence.Written
		if written && in.committed != nil {
			t.freeSlices = append(t.freeSlices, in.committed[:0])
		}
		return written
	})
}
