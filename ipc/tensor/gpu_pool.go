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
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/fence"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

// deviceAlign is what DLPack, and so the libraries that take a tensor, expect.
const deviceAlign = 256

// The descriptors that go with a GPU pool's links.
const (
	fencesFile = iota
	processFile
	pipeFile
	memoryFile // of a device pool only
)

// gpuPool is a publisher's side of a pool that streams write. For pinned memory
// ipc's pool is the memory. For device memory it stays untouched, and each of its
// slots stands for the one at the same offset on the device.
type gpuPool struct {
	device         gpu.Device
	stride, size   int
	host           []byte // of a pinned pool
	memory, marker gpu.Mapping
	fences         *fence.Table
	lifelines      fence.Lifelines
	shared         *os.File // of a device pool
	afterWrite     func(error)

	mu         sync.Mutex
	generation uint64
	writes     []write  // committed, and not yet seen to have ended
	sources    []source // of those
	fault      error
	watching   bool // watchdog is due to run
	watchdog   *time.Timer
}

// write keeps a slot from being lent while a stream may still write it.
type write struct {
	slot  ipc.Loan
	fence fence.Fence
}

// source is an input of a write. A write that has any is not marked written by its
// stream, which cannot tell whether they were whole, but by sweep.
type source struct {
	generation uint64 // of the write
	input      fence.Fence
}

// declareOnGPU declares the publisher of a pinned or device pool. That pool is
// freed when ipc lets go of its own.
func declareOnGPU(s *ipc.Session, key string, cfg *PublisherConfig, plain ipc.PublisherConfig) (*ipc.Publisher, *gpuPool, error) {
	options := device.Options{Untouched: cfg.Memory == Device}
	if cfg.Memory == Device {
		plain.SlotBytes = (plain.SlotBytes + deviceAlign - 1) &^ (deviceAlign - 1)
	}
	p := &gpuPool{stride: slab.FixedSize(1, plain.SlotBytes), size: slab.FixedSize(plain.Slots, plain.SlotBytes)}
	p.afterWrite = func(failure error) { _, _ = p.sweep(failure) }
	if err := p.allocate(cfg); err != nil {
		return nil, nil, onKey(key, errors.Join(err, p.Close()))
	}
	options.Files = []*os.File{fencesFile: p.fences.File(), processFile: p.lifelines.Process, pipeFile: p.lifelines.Pipe}
	if p.shared != nil {
		options.Files = append(options.Files, p.shared)
	}
	data, mapping, err := hooks.DeclarePublisher(s, key, plain, options)
	if err != nil {
		return nil, nil, errors.Join(err, p.Close())
	}
	if _, err = mapping.State(func(*device.Mapping) (_ io.Closer, err error) {
		if cfg.Memory == Pinned {
			p.host = mapping.Pool()
			p.memory, err = p.device.Register(p.host, false)
		}
		return p, err
	}); err != nil {
		if errors.Is(err, os.ErrClosed) {
			err = fmt.Errorf("%w: the session has been closed", ipc.ErrClosed)
		}
		return nil, nil, onKey(key, errors.Join(err, data.Close(), p.Close()))
	}
	return data, p, nil
}

func (p *gpuPool) allocate(cfg *PublisherConfig) (err error) {
	if p.size == 0 || cfg.Slots > fence.MaxSlots {
		return invalidf("a %v pool has 1 to %d Slots and at most %d bytes, not %d of %d",
			cfg.Memory, fence.MaxSlots, ipc.MaxPoolBytes, cfg.Slots, cfg.SlotBytes)
	}
	if p.device, err = onGPU(cfg.Memory, func(d gpu.Driver) (gpu.Device, error) { return d.Device(cfg.Device) }); err != nil {
		return err
	}
	if p.fences, err = fence.New(cfg.Slots); err != nil {
		return err
	}
	if p.marker, err = p.device.Register(p.fences.Bytes(), false); err != nil {
		return err
	}
	if p.lifelines, err = fence.NewLifelines(); err == nil && cfg.Memory == Device {
		p.memory, p.shared, err = p.device.Share(p.size)
	}
	return err
}

// Close frees as much as has been made.
func (p *gpuPool) Close() error {
	err := errors.Join(p.memory.Close(), p.marker.Close(), p.lifelines.Close())
	if p.shared != nil {
		err = errors.Join(err, p.shared.Close())
	}
	if p.fences != nil {
		err = errors.Join(err, p.fences.Close())
	}
	return err
}

// place returns where a slot lies, before it has a fence.
func (p *gpuPool) place(slot ipc.Loan) place {
	offset := hooks.Offset(slot)
	return place{slot: offset / p.stride, offset: offset, poolBytes: p.size, gpu: p.device.UUID()}
}

// address returns where a stream copies to, for a place.
func (p *gpuPool) address(at *place) uintptr {
	if p.host != nil {
		return addressOf(p.host[at.offset:])
	}
	return p.memory.Address + uintptr(at.offset)
}

// addressOf is for mapped memory, which the collector neither moves nor frees.
func addressOf(mapped []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(mapped))) }

// commit has a checked stream write a slot's fence, and gives the place its generation.
func (p *gpuPool) commit(slot ipc.Loan, at *place, producer Stream, publisher ipc.Source) error {
	p.mu.Lock()
	p.generation++
	f := fence.Fence{Table: p.fences, Slot: at.slot, Generation: p.generation}
	f.Commit()
	hooks.Reserve(slot)
	p.writes, at.generation = append(p.writes, write{slot, f}), f.Generation
	word := f.Offset()
	inputs.committing(readerOf(p.device, producer), publisher, func(input fence.Fence) {
		p.sources, word = append(p.sources, source{f.Generation, input}), f.FinishedOffset()
	})
	if !p.watching {
		p.watch()
	}
	p.mu.Unlock()

	after := p.afterWrite
	err := p.device.Write(uintptr(producer), p.marker.Address+word, f.Generation)
	if err != nil { // the stream may still be writing the slot itself
		after = func(failure error) {
			f.Abandon()
			p.afterWrite(failure)
		}
	}
	p.device.After(uintptr(producer), after)
	return err
}

// watchPeriod is how late a write that the host must mark can be, if the driver says nothing.
const watchPeriod = 5 * time.Millisecond

// watch keeps sweeping while a write has sources, and needs the lock. Freeing memory stops
// all calls to the driver until streams are idle, and one of them may be waiting for that write.
func (p *gpuPool) watch() {
	switch p.watching = len(p.sources) > 0; {
	case !p.watching:
	case p.watchdog != nil:
		p.watchdog.Reset(watchPeriod)
	default:
		p.watchdog = time.AfterFunc(watchPeriod, func() {
			_, _ = p.sweep(nil)
			p.mu.Lock()
			defer p.mu.Unlock()
			p.watch()
		})
	}
}

// sweep frees the slots whose writes have ended, and returns how many have not. After a
// failure no stream runs any more, so it abandons them all, and returns a fault from then on.
func (p *gpuPool) sweep(failure error) (writing int, fault error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if failure != nil {
		p.fault = fmt.Errorf("%w: one of the publisher's streams has failed: %w", ErrAbandoned, failure)
		p.fences.Abandon()
	}
	p.writes = slices.DeleteFunc(p.writes, func(w write) bool {
		if w.fence.State() == fence.Pending && w.fence.Finished() {
			p.judge(w.fence)
		}
		if w.fence.State() == fence.Pending {
			return false
		}
		p.sources = slices.DeleteFunc(p.sources, func(s source) bool { return s.generation == w.fence.Generation })
		hooks.Unreserve(w.slot)
		return true
	})
	return len(p.writes), p.fault
}

// judge ends a write that its stream has finished, and so has got past its inputs.
func (p *gpuPool) judge(f fence.Fence) {
	if slices.ContainsFunc(p.sources, func(s source) bool { return s.generation == f.Generation && s.input.State() != fence.Written }) {
		f.Abandon()
	} else {
		f.Vouch()
	}
}

// Sync waits until no write is under way. A session calls it too, as it closes.
func (p *gpuPool) Sync(ctx context.Context) (fault error) {
	var writing int
	if err := fence.Poll(ctx, func() bool {
		writing, fault = p.sweep(nil)
		return writing == 0
	}); err != nil {
		return fmt.Errorf("streams are still writing %d tensors, which are abandoned if this process exits first: %w", writing, err)
	}
	return fault
}
