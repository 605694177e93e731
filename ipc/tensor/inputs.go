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
// its stream for as long as it is held. Once it is released, it stops counting
//
//   - for a publisher that committed while it was held, whose stage is done with it;
//   - for all, when the stream waits for another tensor, provided that it has
//     committed since or the program has been told of the abandonment.
//
// So a stage recovers with its next good input, and one that releases its input
// before it takes a loan is covered too.

// input is a tensor that was pending when a stream was made to wait for it.
type input struct {
	reader reader
	fence  fence.Fence
	holder *sampleState // nil once it is released
	used   bool         // by a commit, or the program has seen that it is abandoned
	// committed is the first few publishers that committed while it was held. For
	// any others it goes on counting, which errs on the safe side.
	committed [4]ipc.Source
}

// inputList is for the whole process, as streams are.
type inputList struct {
	mu  sync.Mutex
	all []input
}

var inputs inputList

// waited follows a stream's being made to wait for a sample.
func (l *inputList) waited(r reader, f fence.Fence, holder *sampleState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	spoiled := false // one unused and abandoned input stands for any number
	l.all = slices.DeleteFunc(l.all, func(in input) bool {
		switch {
		case in.reader != r || in.holder != nil:
			return false
		case in.used:
			return true
		case in.fence.State() != fence.Abandoned:
			return false
		}
		redundant := spoiled
		spoiled = true
		return redundant
	})
	if f.State() != fence.Written {
		l.all = append(l.all, input{reader: r, fence: f, holder: holder})
	}
}

// committing calls depend for each input of a tensor that a stream is about to commit.
func (l *inputList) committing(r reader, publisher ipc.Source, depend func(fence.Fence)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.all {
		in := &l.all[i]
		repeated := slices.Contains(in.committed[:], publisher)
		if in.reader != r || in.holder == nil && repeated || in.fence.State() == fence.Written {
			continue
		}
		in.used = true
		if free := slices.Index(in.committed[:], 0); in.holder != nil && !repeated && free >= 0 {
			in.committed[free] = publisher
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
			l.all[i].used = true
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
	l.all = slices.DeleteFunc(l.all, func(in input) bool { return in.fence.State() == fence.Written })
}
