package ipctest

import (
	"context"
	"fmt"

	"github.com/samepage-ipc/samepage/ipc"
)

// Sized returns the length of the ith message of a mixed stream: mostly small,
// with some of no bytes and some of several pages.
func Sized(i int) int {
	hash := int(uint64(i) * patternStep >> 40)
	switch {
	case i%1024 == 0:
		return hash % (64 << 10)
	case i%32 == 0:
		return hash % 5000
	}
	return hash % 200
}

// Always is the counterpart of [Sized] for a stream whose messages all have one size.
func Always(size int) func(int) int { return func(int) int { return size } }

// Send publishes the messages numbered from through to, each with its number as the
// seed of its pattern. It returns the sum of the subscribers reached.
func Send(ctx context.Context, pub *ipc.Publisher, from, to int, size func(int) int) (total int, err error) {
	for i := from; i <= to; i++ {
		l, err := pub.Loan(ctx, size(i))
		if err != nil {
			return total, err
		}
		Fill(l.Bytes(), uint64(i))
		reached, err := pub.Publish(ctx, l)
		total += reached
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

// Intact checks a sample from a publisher that has sent only with [Send], from 1.
func Intact(s ipc.Sample, size func(int) int) error {
	return Verify(s.Payload(), s.Sequence(), size(int(s.Sequence())))
}

// Consume receives, checks and releases the messages numbered from through to. None may be missed.
func Consume(ctx context.Context, sub *ipc.Subscriber, from, to int, size func(int) int) error {
	for i := from; i <= to; i++ {
		s, err := sub.Recv(ctx)
		if err != nil {
			return fmt.Errorf("receiving message %d: %w", i, err)
		}
		err = Intact(s, size)
		if s.Sequence() != uint64(i) || s.Missed() != 0 {
			err = fmt.Errorf("got message %d with %d missed, want %d", s.Sequence(), s.Missed(), i)
		}
		s.Release()
		if err != nil {
			return err
		}
	}
	return nil
}
