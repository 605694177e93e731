package tensor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unique"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

// Encoding marks an [ipc.Sample] as a tensor.
const Encoding = "samepage/tensor"

// MaxClockName is the most bytes in the name of a capture clock.
const MaxClockName = 255

// A tensor's header is its sample's attachment, little-endian:
//
//	 0 +---------+--------+---------+--------------+
//	   | version | memory | rank    | stride count |
//	 4 +---------+--------+---------+--------------+
//	   | code    | bits   | lanes                  |
//	 8 +---------+--------+------------------------+
//	   | flags                                     |
//	12 +-------------------------------------------+
//	   | length of the clock's name                |
//	16 +-------------------------------------------+
//	   | capture time                              |
//	24 +-------------------------------------------+
//	   | frame ID                                  |
//	32 +-------------------------------------------+
//	   | trace ID                                  |
//	48 +-------------------------------------------+
//	   | shape, strides, the clock's name          |
//	   +-------------------------------------------+
//
// For pinned and device memory, the tensor's location follows:
//
//	 0 +-------------------------------------------+
//	   | generation of its fence, or 0 for none    |
//	 8 +-------------------------------------------+
//	   | slot                                      |
//	16 +-------------------------------------------+
//	   | offset in the pool                        |
//	24 +-------------------------------------------+
//	   | size of the pool                          |
//	32 +-------------------------------------------+
//	   | UUID of the publisher's GPU               |
//	48 +-------------------------------------------+
const (
	formatVersion = 1

	atVersion     = 0
	atMemory      = 1
	atRank        = 2
	atStrideCount = 3
	atCode        = 4
	atBits        = 5
	atLanes       = 6
	atFlags       = 8
	atClockLength = 12
	atCapture     = 16
	atFrameID     = 24
	atTraceID     = 32
	atAxes        = 48

	locationBytes = 48
	maxHeader     = atAxes + 2*8*MaxRank + MaxClockName + locationBytes
)

var le = binary.LittleEndian

// beginHeader writes the parts of a header that are known when a slot is lent.
func beginHeader(into *[maxHeader]byte, l *Layout, memory Memory, clock string) []byte {
	h := into[:atAxes]
	h[atVersion] = formatVersion
	h[atMemory] = byte(memory)
	h[atRank], h[atStrideCount] = byte(len(l.Shape)), byte(len(l.Strides))
	h[atCode], h[atBits] = l.DType.Code, l.DType.Bits
	le.PutUint16(h[atLanes:], l.DType.Lanes)
	le.PutUint32(h[atClockLength:], uint32(len(clock)))
	for _, extent := range l.Shape {
		h = le.AppendUint64(h, uint64(extent))
	}
	for _, stride := range l.Strides {
		h = le.AppendUint64(h, uint64(stride))
	}
	return append(h, clock...)
}

// finishHeader writes the parts of a header that are known when its tensor is emitted.
func finishHeader(h []byte, o *EmitOptions) {
	le.PutUint32(h[atFlags:], uint32(o.Flags))
	le.PutUint64(h[atCapture:], uint64(o.Capture.Nanos))
	le.PutUint64(h[atFrameID:], o.FrameID)
	copy(h[atTraceID:], o.TraceID[:])
}

// location is where a tensor lies in a pinned or device pool.
type location struct {
	generation              uint64 // of its fence, or 0 if the host wrote it
	slot, offset, poolBytes int
	gpu                     gpu.UUID
}

func (p *location) appendTo(h []byte) []byte {
	for _, n := range [...]uint64{p.generation, uint64(p.slot), uint64(p.offset), uint64(p.poolBytes)} {
		h = le.AppendUint64(h, n)
	}
	return append(h, p.gpu[:]...)
}

// parse reads a location, and checks that a tensor of span bytes there is aligned and within its pool.
func (p *location) parse(from []byte, span, align int) error {
	if len(from) < locationBytes {
		return errors.New("its header does not say where in its pool it lies")
	}
	p.generation = le.Uint64(from)
	p.slot = int(le.Uint64(from[8:]))
	p.offset = int(le.Uint64(from[16:]))
	p.poolBytes = int(le.Uint64(from[24:]))
	p.gpu = gpu.UUID(from[32:])
	if p.offset%align != 0 {
		return fmt.Errorf("its offset of %d is not a multiple of %d", p.offset, align)
	}
	if p.slot < 0 || p.offset < 0 || p.offset > p.poolBytes || span > p.poolBytes-p.offset {
		return fmt.Errorf("its %d bytes in slot %d, at %d, lie outside its pool of %d", span, p.slot, p.offset, p.poolBytes)
	}
	return nil
}

// header is a subscriber's private, checked copy of a tensor's header.
type header struct {
	axes     axes
	layout   Layout
	options  EmitOptions
	memory   Memory
	span     int
	location location // unless in host memory
}

// parse decodes and checks an attachment. It reads each byte once and checks only its own copy, since
// the publisher could still be writing.
func (h *header) parse(from []byte, payloadBytes int) (err error) {
	if len(from) < atAxes {
		return fmt.Errorf("its header has only %d bytes", len(from))
	}
	if version := from[atVersion]; version != formatVersion {
		return fmt.Errorf("its format has version %d, and this program reads version %d", version, formatVersion)
	}
	rank, strides := int(from[atRank]), int(from[atStrideCount])
	clockLength := int(le.Uint32(from[atClockLength:]))
	atClock := atAxes + 8*(rank+strides)
	if rank > MaxRank || strides != 0 && strides != rank || clockLength > MaxClockName || atClock+clockLength > len(from) {
		return fmt.Errorf("its header of %d bytes claims %d axes, %d strides and a clock name of %d bytes",
			len(from), rank, strides, clockLength)
	}
	h.layout.DType = DType{Code: from[atCode], Bits: from[atBits], Lanes: le.Uint16(from[atLanes:])}
	h.axes.attach(&h.layout, rank, strides > 0)
	for i := range rank {
		h.axes.shape[i] = int64(le.Uint64(from[atAxes+8*i:]))
	}
	for i := range strides {
		h.axes.strides[i] = int64(le.Uint64(from[atAxes+8*(rank+i):]))
	}
	o := &h.options
	if name := from[atClock:][:clockLength]; o.Capture.Clock != string(name) {
		o.Capture.Clock = unique.Make(string(name)).Value() // allocates only for a new name
	}
	o.Capture.Nanos = int64(le.Uint64(from[atCapture:]))
	o.Flags = Flags(le.Uint32(from[atFlags:]))
	o.FrameID = le.Uint64(from[atFrameID:])
	o.TraceID = [16]byte(from[atTraceID:])
	h.memory = Memory(from[atMemory])

	h.span, err = h.layout.span()
	if err != nil {
		return err
	}
	switch {
	case h.memory > Device:
		return fmt.Errorf("it claims to be in %v memory", h.memory)
	case h.memory.hostVisible() && h.span != payloadBytes:
		return fmt.Errorf("its layout %v spans %d bytes, and its payload has %d", h.layout, h.span, payloadBytes)
	case o.Flags&^knownFlags != 0:
		return fmt.Errorf("it has the unknown flags %#x", uint32(o.Flags))
	case clockLength == 0 && o.Capture.Nanos != 0:
		return errors.New("it has a capture time and no clock")
	case h.memory == Pinned:
		return h.location.parse(from[atClock+clockLength:], h.span, slab.Align)
	case h.memory == Device:
		return h.location.parse(from[atClock+clockLength:], h.span, deviceAlign)
	}
	return nil
}

// decode parses a sample's header. It returns ErrIncompatible for a sample that is not a sound tensor.
func (h *header) decode(s ipc.Sample) error {
	if s.Encoding() != Encoding || s.Kind() != ipc.KindPut {
		return fmt.Errorf("%w: key %q: a %v with encoding %q is not a tensor; read it with package ipc",
			ipc.ErrIncompatible, s.Key(), s.Kind(), s.Encoding())
	}
	if err := h.parse(s.Attachment(), len(s.Payload())); err != nil {
		return fmt.Errorf("%w: key %q: unreadable tensor: %w", ipc.ErrIncompatible, s.Key(), err)
	}
	return nil
}

func (h *header) tensor(payload []byte) (t Tensor) {
	t.set(&h.layout, h.memory, payload)
	return t
}

// set fills in a received tensor's metadata.
func (md *Metadata) set(h *header, s ipc.Sample) {
	md.EmitOptions = h.options
	md.Sequence = s.Sequence()
	md.Published = s.Time()
	md.Bytes = h.span
	md.Memory = h.memory
}
