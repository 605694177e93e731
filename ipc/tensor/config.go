package tensor

import (
	"slices"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
)

const (
	defaultSlots = 16
	defaultDepth = 8
)

// PublisherConfig is a publisher's pool, and the contract that its tensors keep.
type PublisherConfig struct {
	// SlotBytes is the span of the largest tensor. It is required.
	SlotBytes int
	// Slots is how many tensors can be loaned, queued or held at once. The default is 16.
	Slots int
	// DType is the only element type admitted. The zero value admits any.
	DType DType
	// MaxShape, unless nil, fixes the rank and bounds each axis.
	MaxShape []int64
	// Clock names the capture clock. With one, every tensor needs a capture
	// time, and without, none may have one.
	Clock string
	// ClockHealth allows [Publisher.ReportClockHealth].
	ClockHealth bool
	// Memory is where the pool lies. Unless that is Host, Device is the number of
	// the GPU whose streams write it.
	Memory Memory
	Device int
}

// check returns why the configuration is invalid. It leaves the upper limits of the pool to ipc.
func (c *PublisherConfig) check() error {
	switch {
	case c.SlotBytes <= 0:
		return invalidf("SlotBytes is %d; set it to the size of the largest tensor", c.SlotBytes)
	case c.DType != DType{} && !c.DType.valid():
		return c.DType.invalidError()
	case len(c.MaxShape) > MaxRank:
		return argument.OverLimit(invalidf("MaxShape has %d axes, and a tensor at most %d", len(c.MaxShape), MaxRank))
	case slices.ContainsFunc(c.MaxShape, func(extent int64) bool { return extent < 0 }):
		return invalidf("MaxShape %v has a negative extent", c.MaxShape)
	case len(c.Clock) > MaxClockName:
		return argument.OverLimit(invalidf("the name of the Clock has %d bytes, and may have %d", len(c.Clock), MaxClockName))
	case c.Memory == Managed:
		return invalidf("managed memory can be a source of EmitCopy, but not a pool")
	case c.Memory > Managed:
		return c.Memory.checkStream(0)
	case c.Memory == Host && c.Device != 0:
		return invalidf("Device is %d, but the pool is in host memory", c.Device)
	}
	return nil
}

// checkLayout returns a layout's span, or why it is invalid or breaks the publisher's contract.
func (c *PublisherConfig) checkLayout(l *Layout) (int, error) {
	span, err := l.span()
	switch {
	case err != nil:
		return 0, err
	case c.DType != DType{} && l.DType != c.DType:
		return 0, l.invalidf("the publisher admits only %v", c.DType)
	case c.MaxShape != nil && len(l.Shape) != len(c.MaxShape):
		return 0, l.invalidf("the publisher admits only rank %d", len(c.MaxShape))
	case span > c.SlotBytes:
		return 0, l.invalidf("%w: it spans %d bytes, and a slot has %d; raise SlotBytes", ipc.ErrTooLarge, span, c.SlotBytes)
	}
	for axis, bound := range c.MaxShape {
		if l.Shape[axis] > bound {
			return 0, l.invalidf("axis %d exceeds the publisher's MaxShape %v", axis, c.MaxShape)
		}
	}
	return span, nil
}

// SubscriberConfig configures a subscriber. The zero value is the default.
type SubscriberConfig struct {
	// Queue keeps unread tensors. The default is ipc.FIFO(8), which loses none;
	// ipc.Ring(1) keeps only the newest.
	Queue ipc.Queue
	// MaxHeld and Publishers are as in [ipc.SubscriberConfig].
	MaxHeld, Publishers int
}
