package tensor

import (
	"context"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/fence"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

// Sample is a received tensor, which lies in its publisher's pool. It is a small
// value, and once any copy has been released all copies are stale. On a stale
// one, Tensor, Layout, Device, Metadata, Missed and Retain panic.
type Sample struct {
	raw        ipc.Sample
	state      *sampleState
	generation uint64
	fence      fence.Fence // a copy of the state's, so that Err works after the release
}

// sampleState is what the copies of a Sample share. It is reused for later samples.
type sampleState struct {
	header
	gpuSampleState
	raw        ipc.Sample
	generation atomic.Uint64 // advances as the handle is released
	freeList   *freeList[sampleState]
}

// bind makes s, whose fence is set already, the handle on a plain sample and its decoded state.
func (s *Sample) bind(raw ipc.Sample, state *sampleState, from *freeList[sampleState]) {
	state.freeList = from
	state.raw = raw
	state.fence = s.fence
	s.raw = raw
	s.state = state
	s.generation = state.generation.Load()
}

func (s *Sample) stale() bool { return s.state == nil || s.state.generation.Load() != s.generation }

// liveState returns the sample's state, and panics if the sample is stale.
func (s *Sample) liveState() *sampleState {
	if s.stale() {
		panic("tensor: use of a Sample that has been released, or was never received; call Retain to keep one")
	}
	return s.state
}

// Key returns the key that the tensor was emitted on.
func (s Sample) Key() string { return s.raw.Key() }

// Source returns the publisher's identity. A restarted one has another.
func (s Sample) Source() ipc.Source { return s.raw.Source() }

// Tensor returns the publisher's own bytes, and their layout. Both are valid
// until Release. Writing to the bytes faults.
//
// Read device memory only after [Sample.Wait] or [Sample.Sync]. DevicePtr is 0 if
// this process cannot map it, and Wait then says why.
//
// Pinned memory can be read by the host too, so unless a stream has been made to
// Wait for it, Tensor waits as Sync does; call Sync first to bound that. An abandoned
// tensor has no Data.
func (s Sample) Tensor() (t Tensor) {
	state := s.liveState()
	t.set(&state.layout, state.memory, s.raw.Payload())
	switch t.Memory {
	case Device:
		if _, err := state.view.deviceFor(0); err == nil {
			t.DevicePtr = state.view.memory.Address + uintptr(state.location.offset)
		}
	case Pinned:
		t.Data = s.pinnedData()
	}
	return t
}

// pinnedData returns the elements of a pinned tensor, or nil if it is abandoned. It waits for them
// unless a stream does. They are in the registered mapping, even where samples get aliases.
func (s *Sample) pinnedData() []byte {
	state := s.state
	if !state.hasReaders() {
		if err := s.Sync(context.Background()); err != nil {
			return nil
		}
	}
	return state.view.host[state.location.offset:][:state.span:state.span]
}

// Layout returns the tensor's layout, and never waits. It is valid until Release.
func (s Sample) Layout() Layout { return s.liveState().layout }

// Device returns this process's number for the GPU that has the elements, or -1
// if they are in host or pinned memory, or this process cannot see that GPU.
func (s Sample) Device() int {
	if state := s.liveState(); state.memory == Device {
		if driver, err := gpu.Load(); err == nil {
			return driver.Ordinal(state.view.uuid)
		}
	}
	return -1
}

// Metadata returns what came with the tensor. The result outlives Release.
func (s Sample) Metadata() (md Metadata) {
	md.set(&s.liveState().header, s.raw)
	return md
}

// Missed returns how many tensors from this Source were meant for this
// subscriber, and lost, since the last one that it received.
func (s Sample) Missed() uint64 { return s.raw.Missed() }

// Retain returns a second handle on the sample, to be released on its own.
func (s Sample) Retain() Sample {
	original := s.liveState()
	state := original.freeList.get()
	state.header = original.header
	state.view = original.view
	state.axes.copyLayout(&state.layout, &original.layout)
	s.bind(s.raw.Retain(), state, original.freeList)
	return s
}

// Release gives the slot back to its publisher: at once, or else as
// [Sample.ReleaseAfter] would for each stream that was made to [Sample.Wait]. On a
// stale sample it does nothing.
func (s Sample) Release() {
	if s.state == nil {
		return
	}
	if won := s.state.generation.CompareAndSwap(s.generation, s.generation+1); !won {
		return
	}
	if s.state.memory == Host {
		s.state.release()
	} else {
		s.state.releaseAfterReaders()
	}
}

// release gives the slot back to its publisher, and recycles the state.
func (s *sampleState) release() {
	s.raw.Release()
	s.freeList.put(s)
}
