package tensor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/fence"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

// deviceAlign is what DLPack, and so the libraries that take a tensor, expect.
const deviceAlign = 256

// Where each descriptor is among those that go with a GPU pool's links.
const (
	fencesIndex = iota
	processIndex
	pipeIndex
	memoryIndex // of a device pool only
)

// gpuPool is a publisher's side of a pool that streams write. For pinned memory
// ipc's pool is the memory. For device memory it stays untouched, and each of its
// slots stands for the one at the same offset on the device.
type gpuPool struct {
	device       gpu.Device
	stride, size int         // of a slot, and of the pool
	host         []byte      // of a pinned pool
	memory       gpu.Mapping // the slots, as streams reach them
	memoryFile   *os.File    // of a device pool
	fences       *fence.Table
	fenceMemory  gpu.Mapping // the fences, as streams reach them
	liveness     fence.Liveness
	afterWrite   func(error) // calls reclaim; kept so that a commit does not allocate

	mu               sync.Mutex
	generation       uint64       // of the latest commit
	writes           []write      // committed, and not yet seen to have ended
	dependencies     []dependency // of those writes
	fault            error        // set for good once a stream has failed
	reclaimScheduled bool
	reclaimTimer     *time.Timer
}

// write is a slot that a stream may still be writing, and that is reserved until its fence is not pending.
type write struct {
	slot  ipc.Loan
	fence fence.Fence
}

// dependency is an input of a write. A write that has any is marked written by reclaim, and not by
// its stream, which cannot tell whether they were whole.
type dependency struct {
	generation uint64 // of the write
	input      fence.Fence
}

// declareOnGPU declares the publisher of a pinned or device pool. That pool is
// freed when ipc lets go of its own.
func declareOnGPU(s *ipc.Session, key string, cfg *PublisherConfig, plain ipc.PublisherConfig) (*ipc.Publisher, *gpuPool, error) {
	if cfg.Memory == Device {
		plain.SlotBytes = (plain.SlotBytes + deviceAlign - 1) &^ (deviceAlign - 1)
	}
	p := &gpuPool{stride: slab.FixedSize(1, plain.SlotBytes), size: slab.FixedSize(plain.Slots, plain.SlotBytes)}
	p.afterWrite = func(failure error) { _, _ = p.reclaim(failure) }
	if err := p.allocate(cfg); err != nil {
		return nil, nil, withKey(key, errors.Join(err, p.Close()))
	}
	data, mapping, err := hooks.DeclarePublisher(s, key, plain, device.Options{Untouched: cfg.Memory == Device, Files: p.files()})
	if err != nil {
		return nil, nil, errors.Join(err, p.Close())
	}
	if err := p.attachTo(mapping, cfg.Memory); err != nil {
		return nil, nil, withKey(key, errors.Join(err, data.Close(), p.Close()))
	}
	return data, p, nil
}

// allocate makes all of the pool that does not depend on ipc's. After an error, Close frees what it made.
func (p *gpuPool) allocate(cfg *PublisherConfig) (err error) {
	if p.size == 0 || cfg.Slots > fence.MaxSlots {
		return poolSizeError(cfg)
	}
	p.device, err = withDriver(cfg.Memory, func(d gpu.Driver) (gpu.Device, error) { return d.Device(cfg.Device) })
	if err != nil {
		return err
	}
	p.fences, err = fence.New(cfg.Slots)
	if err != nil {
		return errs.Wrapf(err, "making the pool's fences")
	}
	p.fenceMemory, err = p.device.Register(p.fences.Bytes(), false)
	if err != nil {
		return err
	}
	p.liveness, err = fence.NewLiveness()
	if err != nil {
		return errs.Wrapf(err, "making the descriptors by which subscribers watch this process")
	}
	if cfg.Memory == Device {
		p.memory, p.memoryFile, err = p.device.Share(p.size)
	}
	return err
}

func poolSizeError(cfg *PublisherConfig) error {
	err := invalidf("a %v pool has 1 to %d Slots and at most %d bytes, not %d of %d",
		cfg.Memory, fence.MaxSlots, ipc.MaxPoolBytes, cfg.Slots, cfg.SlotBytes)
	if cfg.Slots < 0 {
		return err
	}
	return argument.OverLimit(err)
}

// files returns the descriptors that each subscriber gets with the pool.
func (p *gpuPool) files() []*os.File {
	files := []*os.File{fencesIndex: p.fences.File(), processIndex: p.liveness.Process, pipeIndex: p.liveness.Pipe}
	if p.memoryFile != nil {
		files = append(files, p.memoryFile)
	}
	return files
}

// attachTo ties the pool's life to that of ipc's, which for pinned memory it also registers.
func (p *gpuPool) attachTo(mapping *device.Mapping, memory Memory) error {
	_, err := mapping.State(func(*device.Mapping) (_ io.Closer, err error) {
		if memory == Pinned {
			p.host = mapping.Pool()
			p.memory, err = p.device.Register(p.host, false)
		}
		return p, err
	})
	if errors.Is(err, os.ErrClosed) {
		return fmt.Errorf("%w: the session has been closed", ipc.ErrClosed)
	}
	return err
}

// Close frees as much of the pool as has been made.
func (p *gpuPool) Close() error {
	err := errors.Join(p.memory.Close(), p.fenceMemory.Close(), p.liveness.Close())
	if p.memoryFile != nil {
		err = errors.Join(err, p.memoryFile.Close())
	}
	if p.fences != nil {
		err = errors.Join(err, p.fences.Close())
	}
	return err
}

// locationOf returns where a slot lies. The location has no fence until it is committed.
func (p *gpuPool) locationOf(slot ipc.Loan) location {
	offset := hooks.Offset(slot)
	return location{slot: offset / p.stride, offset: offset, poolBytes: p.size, gpu: p.device.UUID()}
}

// address returns where streams reach a location.
func (p *gpuPool) address(at *location) uintptr {
	if p.host != nil {
		return addressOf(p.host[at.offset:])
	}
	return p.memory.Address + uintptr(at.offset)
}

// addressOf returns the address of mapped memory, which the collector neither moves nor frees.
func addressOf(mapped []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(mapped))) }

// commit has a checked stream write a slot's fence, and gives the location that fence's generation.
// The slot is reserved until reclaim sees that the write has ended.
func (p *gpuPool) commit(slot ipc.Loan, at *location, producer Stream, publisher ipc.Source) error {
	p.mu.Lock()
	p.generation++
	f := fence.Fence{Table: p.fences, Slot: at.slot, Generation: p.generation}
	f.Commit()
	hooks.Reserve(slot)
	p.writes = append(p.writes, write{slot: slot, fence: f})
	at.generation = f.Generation
	word := f.Offset() // the word of the fence that the stream is to write
	inputs.forCommit(newDeviceStream(p.device, producer), publisher, func(input fence.Fence) {
		p.dependencies = append(p.dependencies, dependency{generation: f.Generation, input: input})
		word = f.FinishedOffset()
	})
	if !p.reclaimScheduled {
		p.scheduleReclaim()
	}
	p.mu.Unlock()

	after := p.afterWrite
	err := p.device.Write(uintptr(producer), p.fenceMemory.Address+word, f.Generation)
	if err != nil { // the stream may still be writing the slot itself
		after = func(failure error) {
			f.Abandon()
			p.afterWrite(failure)
		}
	}
	p.device.After(uintptr(producer), after)
	return err
}

// reclaimPeriod is how late a write with dependencies can be resolved, if the driver says nothing.
const reclaimPeriod = 5 * time.Millisecond

// scheduleReclaim has reclaim run periodically for as long as any write has dependencies. The driver's
// callback is not enough: freeing memory stops all calls to the driver until streams are idle, and one
// of them may be waiting for that very write. It needs the lock.
func (p *gpuPool) scheduleReclaim() {
	p.reclaimScheduled = len(p.dependencies) > 0
	switch {
	case !p.reclaimScheduled:
	case p.reclaimTimer != nil:
		p.reclaimTimer.Reset(reclaimPeriod)
	default:
		p.reclaimTimer = time.AfterFunc(reclaimPeriod, func() {
			_, _ = p.reclaim(nil)
			p.mu.Lock()
			defer p.mu.Unlock()
			p.scheduleReclaim()
		})
	}
}

// reclaim frees the slots whose writes have ended, and returns how many have not. Its argument is a
// stream's failure, or nil. After a failure no stream runs any more, so it abandons every write, and
// returns a fault from then on.
func (p *gpuPool) reclaim(failure error) (writing int, fault error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if failure != nil {
		p.fault = fmt.Errorf("%w: one of the publisher's streams has failed: %w", ErrAbandoned, failure)
		p.fences.Abandon()
	}
	p.writes = slices.DeleteFunc(p.writes, func(w write) bool {
		if w.fence.State() == fence.Pending && w.fence.Finished() {
			p.resolve(w.fence)
		}
		if w.fence.State() == fence.Pending {
			return false
		}
		p.dependencies = slices.DeleteFunc(p.dependencies, func(d dependency) bool { return d.generation == w.fence.Generation })
		hooks.Unreserve(w.slot)
		return true
	})
	return len(p.writes), p.fault
}

// resolve marks a write with dependencies as written if all of them were, and otherwise abandons it.
// The write's stream has finished it, and so has got past them. It needs the lock.
func (p *gpuPool) resolve(f fence.Fence) {
	badInput := func(d dependency) bool { return d.generation == f.Generation && d.input.State() != fence.Written }
	if slices.ContainsFunc(p.dependencies, badInput) {
		f.Abandon()
	} else {
		f.MarkWritten()
	}
}

// Sync waits until no write is under way. A session calls it too, as it closes.
func (p *gpuPool) Sync(ctx context.Context) (fault error) {
	var writing int
	err := fence.Poll(ctx, func() bool {
		writing, fault = p.reclaim(nil)
		return writing == 0
	})
	if err != nil {
		return fmt.Errorf("streams are still writing %d tensors, which are abandoned if this process exits first: %w", writing, err)
	}
	return fault
}
