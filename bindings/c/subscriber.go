package main

// #include "private.h"
import "C"

import (
	"errors"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// subscriber is what an sp_subscriber stands for. Exactly one of plain and tensors is set.
type subscriber struct {
	anySubscriber
	plain   *ipc.Subscriber
	tensors *tensor.Subscriber
	ready   readiness
	stringCache
}

// anySubscriber is what the two kinds of subscriber have in common.
type anySubscriber interface {
	Ready() <-chan struct{}
	Drain() error
	Close() error
}

var errTensorSubscriber = invalidf("this is a subscriber to tensors, which has one key expression and needs sp_tensor_recv")

func plainSubscriber(id handle) (*subscriber, error) {
	s, err := subscribers.get(id)
	if err == nil && s.plain == nil {
		err = errTensorSubscriber
	}
	return s, err
}

func queueOf(q C.sp_queue) (ipc.Queue, error) {
	switch capacity := int(q.capacity); q.kind {
	case C.SP_DEFAULT_QUEUE:
		if capacity != 0 {
			return ipc.Queue{}, invalidf("a queue with a capacity needs a kind, such as SP_RING or SP_FIFO")
		}
		return ipc.Queue{}, nil
	case C.SP_RING:
		return ipc.Ring(capacity), nil
	case C.SP_FIFO:
		return ipc.FIFO(capacity), nil
	case C.SP_BOUNDED_FIFO:
		return ipc.FIFO(capacity).BlockAtMost(time.Duration(q.block_at_most)), nil
	}
	return ipc.Queue{}, invalidf("%d is not a kind of queue", q.kind)
}

//export goSubscriberOpen
func goSubscriberOpen(session handle, key *C.char, config *C.sp_subscriber_config, out *C.sp_subscriber) C.int {
	out.id = 0
	return sessions.with(session, func(s *ipc.Session) error {
		q, err := queueOf(config.queue)
		if err != nil {
			return err
		}
		sub, err := s.DeclareSubscriber(C.GoString(key), ipc.SubscriberConfig{
			Queue:      q,
			Origin:     saturate[ipc.Locality](config.origin),
			MaxHeld:    int(config.max_held),
			Group:      C.GoString(config.group),
			ReportEnds: bool(config.report_ends),
			Timestamps: bool(config.timestamps),
			Exclusive:  bool(config.exclusive),
			Publishers: int(config.publishers),
		})
		if err == nil {
			out.id = subscribers.open(&subscriber{anySubscriber: sub, plain: sub})
		}
		return err
	})
}

//export goSubscriberChange
func goSubscriberChange(id handle, key *C.char, add C.bool) C.int {
	s, err := plainSubscriber(id)
	switch {
	case err != nil:
		return errorStatus(err)
	case bool(add):
		return status(s.plain.Add(C.GoString(key)))
	}
	return status(s.plain.Remove(C.GoString(key)))
}

// goRecvNext releases the sample in out, unless that is zeroed, and receives the next into the same
// slot.
//
//export goRecvNext
func goRecvNext(id handle, timeout C.int64_t, out *C.sp_sample) C.int {
	var e *slot[sample]
	if out.id == 0 {
		*out = C.sp_sample{}
	} else {
		e = releaseKeepingSlot(out)
		if e == nil {
			return errorStatus(samples.staleError())
		}
	}
	s, err := plainSubscriber(id)
	if err != nil {
		samples.free(e)
		return errorStatus(err)
	}
	var got ipc.Sample
	if timeout == 0 {
		got, err = s.plain.TryRecv()
	} else {
		if e == nil { // before the wait, since after it a peer may be waiting
			e = samples.reserve(id)
		}
		ctx := callContext(timeout, nil)
		got, err = s.plain.Recv(ctx)
		releaseContext(ctx)
	}
	if err != nil {
		samples.free(e)
		return receiveStatus(err, &s.ready)
	}
	if e == nil { // only now, so that a poll which finds nothing is fast
		e = samples.reserve(id)
	}
	s.giveSample(got, e, out)
	return C.SP_OK
}

//export goSubscriberOpenFD
func goSubscriberOpenFD(id handle, out *C.int) C.int {
	*out = -1
	return subscribers.with(id, func(s *subscriber) error {
		fd, err := s.ready.open(func() { <-s.Ready() })
		*out = C.int(fd)
		return err
	})
}

//export goSubscriberStats
func goSubscriberStats(id handle, out *C.sp_subscriber_stats) C.int {
	return subscribers.with(id, func(sub *subscriber) error {
		var s ipc.SubscriberStats
		if sub.plain != nil {
			s = sub.plain.Stats()
		} else {
			s = sub.tensors.Stats().SubscriberStats
		}
		*out = C.sp_subscriber_stats{
			received:   C.uint64_t(s.Received),
			missed:     C.uint64_t(s.Missed),
			waiting:    C.uint64_t(s.Waiting),
			held:       C.uint64_t(s.Held),
			publishers: C.uint64_t(s.Publishers),
			stranded:   C.uint64_t(s.Stranded),
		}
		return nil
	})
}

//export goSubscriberDrain
func goSubscriberDrain(id handle) C.int { return subscribers.with(id, (*subscriber).Drain) }

//export goSubscriberClose
func goSubscriberClose(id handle) C.int {
	return subscribers.closeWith(id, func(s *subscriber) error { return errors.Join(s.Close(), s.ready.close()) })
}
