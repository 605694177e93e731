package cuda_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
	"github.com/samepage-ipc/samepage/ipc/tensor/cuda"
)

func (f *fixture) alloc(gpu cuda.Device, memory tensor.Memory) tensor.Tensor {
	address := testkit.Must(gpu.Alloc(memory, frameBytes))
	f.Cleanup(func() { ok(f, gpu.Free(address)) })
	return tensor.Tensor{Layout: frame, Memory: memory, DevicePtr: address}
}

func hostFrame(memory tensor.Memory, word uint32) tensor.Tensor {
	t := testkit.Must(tensor.FromSlice(slices.Repeat([]uint32{word}, words), words))
	t.Memory = memory
	return t
}

func (f *fixture) wordIn(sample tensor.Sample) uint32 {
	if sample.Metadata().Memory == tensor.Device {
		f.read(f.stream, sample)
		return f.wordAt(f.stream, f.scratch)
	}
	return wordOf(sample.Tensor().Data)
}

func TestEmitCopyFromTheHost(t *testing.T) {
	for _, pool := range []tensor.Memory{tensor.Host, tensor.Pinned} {
		for _, from := range []tensor.Memory{tensor.Host, tensor.Pinned} {
			t.Run(fmt.Sprint(from, " to ", pool), func(t *testing.T) {
				f := newFixture(t)
				pub, sub, source := f.publisher(pool, 1), f.subscriber(ipc.FIFO(1)), hostFrame(from, 8)
				testkit.Equal(t, "reached", testkit.Must(pub.EmitCopy(f.ctx, source, 0, plain)), 1)
				clear(source.Data)
				sample := f.recv(sub)
				ok(t, sample.Err())
				testkit.Equal(t, "word", f.wordIn(sample), 8)
			})
		}
	}
}

func TestEmitCopyFromAGPUIsOrderedOnItsStream(t *testing.T) {
	for _, route := range []struct{ from, pool tensor.Memory }{
		{tensor.Device, tensor.Host}, {tensor.Managed, tensor.Host},
		{tensor.Device, tensor.Pinned}, {tensor.Managed, tensor.Pinned},
		{tensor.Device, tensor.Device},
	} {
		t.Run(fmt.Sprint(route.from, " to ", route.pool), func(t *testing.T) {
			f := newFixture(t)
			pub, sub, source := f.publisher(route.pool, 3), f.subscriber(ipc.FIFO(1)), f.alloc(f.gpu, route.from)
			for word, stream := range []tensor.Stream{cuda.DefaultStream, f.newStream()} {
				letGo := func() {}
				if word > 0 { // the first warms up
					letGo = f.hold(stream)
				}
				if route.pool == tensor.Host {
					time.AfterFunc(moment, letGo)
				}
				f.fill(stream, source, uint32(word))
				testkit.Equal(t, "reached", testkit.Must(pub.EmitCopy(f.ctx, source, stream, plain)), 1)
				f.fill(stream, source, 0xbad) // reused at once

				sample := f.recv(sub)
				if word > 0 && route.pool != tensor.Host {
					is(t, sample.Err(), tensor.ErrPending) // so the host did not wait
					letGo()
				}
				testkit.Equal(t, "memory", sample.Metadata().Memory, route.pool)
				testkit.Equal(t, "word", f.wordIn(sample), uint32(word))
				sample.Release()
				ok(t, f.gpu.Synchronize(stream))
			}

			empty := tensor.Tensor{Layout: tensor.Layout{DType: tensor.Uint8, Shape: []int64{0, 3}}, Memory: route.from}
			testkit.Must(pub.EmitCopy(f.ctx, empty, f.stream, plain))
			sample := f.recv(sub)
			ok(t, sample.Sync(f.ctx))
			testkit.Equal(t, "layout", sample.Layout().String(), "uint8[0 3]")
		})
	}
}

func TestEmitCopyRefusals(t *testing.T) {
	type refusal struct {
		source tensor.Tensor
		stream tensor.Stream
		cause  string
	}
	for _, pool := range []tensor.Memory{tensor.Host, tensor.Pinned, tensor.Device} {
		t.Run(pool.String(), func(t *testing.T) {
			f := newFixture(t)
			pub, sub := f.publisher(pool, 1), f.subscriber(ipc.Ring(1))
			good, managed := f.alloc(f.gpu, tensor.Device), f.alloc(f.gpu, tensor.Managed)
			changed := func(edit func(*tensor.Tensor)) tensor.Tensor {
				source := good
				edit(&source)
				return source
			}
			refusals := []refusal{
				{good, 0, "other than 0"},
				{changed(func(s *tensor.Tensor) { s.DevicePtr = 0 }), f.stream, "not in device memory"},
				{changed(func(s *tensor.Tensor) { s.DevicePtr = managed.DevicePtr }), f.stream, "not in device memory"},
				{changed(func(s *tensor.Tensor) { s.DevicePtr += 4 }), f.stream, "allocation ends"},
				{changed(func(s *tensor.Tensor) { s.Shape, s.Strides = []int64{2}, []int64{8} }), f.stream, "not contiguous"},
				{changed(func(s *tensor.Tensor) { s.Memory = 9 }), f.stream, "not a kind of memory"},
			}
			if pool == tensor.Device {
				for _, r := range []refusal{{source: hostFrame(tensor.Host, 1)}, {source: hostFrame(tensor.Pinned, 1)}, {source: managed, stream: f.stream}} {
					is(t, testkit.ErrOf(pub.EmitCopy(f.ctx, r.source, r.stream, plain)), errors.ErrUnsupported)
					refusals = append(refusals, refusal{r.source, r.stream, fmt.Sprintf("not from %v memory", r.source.Memory)})
				}
			} else {
				refusals = append(refusals,
					refusal{hostFrame(tensor.Host, 1), f.stream, "takes stream 0"}, refusal{hostFrame(tensor.Pinned, 1), f.stream, "takes stream 0"},
					refusal{managed, 0, "other than 0"})
			}
			if testkit.Must(cuda.Count()) > 1 {
				other := testkit.Must(cuda.Open(1))
				refusals = append(refusals, refusal{good, testkit.Must(other.NewStream()), "another device"})
				if pool != tensor.Host {
					refusals = append(refusals, refusal{f.alloc(other, tensor.Device), f.stream, "on device 1"})
				}
			}

			f.fill(f.stream, good, 3)
			testkit.Must(pub.EmitCopy(f.ctx, good, f.stream, plain))
			ok(t, pub.Sync(f.ctx))
			for _, r := range refusals {
				err := testkit.ErrOf(pub.EmitCopy(f.ctx, r.source, r.stream, plain))
				is(t, err, ipc.ErrInvalid)
				testkit.Mentions(t, err, key, r.cause)
			}
			testkit.Equal(t, "the word that no refusal has evicted", f.wordIn(f.recv(sub)), 3)
		})
	}
}

func TestAnyGPUCopiesToTheHostAndReadsPinnedMemory(t *testing.T) {
	f := newFixture(t)
	f.needTwoGPUs()
	other := *f.station
	other.gpu = testkit.Must(cuda.Open(1))
	other.stream, other.scratch = testkit.Must(other.gpu.NewStream()), f.alloc(other.gpu, tensor.Device).DevicePtr
	sub := f.subscriber(ipc.FIFO(1))
	f.emit(f.publisher(tensor.Pinned, 1), 2)
	other.read(other.stream, f.recv(sub))

	source := tensor.Tensor{Layout: frame, Memory: tensor.Device, DevicePtr: other.scratch}
	testkit.Must(f.publisher(tensor.Host, 1).EmitCopy(f.ctx, source, other.stream, plain))
	testkit.Equal(t, "word", f.wordIn(f.recv(sub)), 2)
}

func TestCopyFromFillsAndCommitsALoan(t *testing.T) {
	f := newFixture(t)
	pub, sub, source := f.publisher(tensor.Device, 1), f.subscriber(ipc.FIFO(1)), f.alloc(f.gpu, tensor.Device)
	f.fill(f.stream, source, 6)
	loan, shorter := testkit.Must(pub.Loan(frame)), source
	shorter.Shape = []int64{words - 1}
	testkit.Mentions(t, loan.CopyFrom(shorter, f.stream), "cannot be copied to a loan of uint32[4096]")
	ok(t, loan.CopyFrom(source, f.stream))
	testkit.Mentions(t, loan.CopyFrom(source, f.stream), "committed already")
	testkit.Must(pub.Emit(f.ctx, loan, plain))
	is(t, loan.CopyFrom(source, f.stream), ipc.ErrStale)
	testkit.Equal(t, "word", f.wordIn(f.recv(sub)), 6)
}
