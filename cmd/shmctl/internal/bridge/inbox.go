package bridge

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	arrivalsCapacity = 1 << 16
	// maxDelivery is the most messages that the importer is given at once.
	maxDelivery = 256
	// messageOverhead is about what a parsed message takes beside its bytes.
	messageOverhead = 512
)

var errSlow = errors.New("more was waiting to come in than the memory bound allows")

// inbox receives from core NATS. Its subscriptions share a channel, which keeps their
// messages in order. nats.go bounds a channel only by count, so a collector goroutine,
// which never waits for the importer, empties it into a queue that is bounded in bytes.
type inbox struct {
	config   *Config
	counters *counters
	conn     *connection
	importer *importer

	subscriptions []*nats.Subscription
	arrivals      chan *nats.Msg
	dropsCounted  int // how many of the messages that nats.go dropped have been counted

	queued chan struct{} // the collector signals it after adding to the queue
	bytes  atomic.Int64  // queued or being imported: collect adds, and deliver subtracts

	mu    sync.Mutex // guards queue
	queue []delivery
}

// delivery is messages that arrived together.
type delivery struct {
	messages []*nats.Msg
	bytes    int64
}

// openInbox subscribes, and returns once the server knows of it.
func openInbox(config *Config, counters *counters, conn *connection, im *importer) (*inbox, error) {
	in := &inbox{
		config:   config,
		counters: counters,
		conn:     conn,
		importer: im,
		arrivals: make(chan *nats.Msg, arrivalsCapacity),
		queued:   make(chan struct{}, 1),
	}
	for _, subject := range subjectsOf(config.Prefix, config.In) {
		s, err := conn.ChanSubscribe(subject, in.arrivals)
		if err != nil {
			return nil, err
		}
		in.subscriptions = append(in.subscriptions, s)
	}
	if err := conn.FlushTimeout(config.Server.timeout()); err != nil {
		return nil, err
	}
	return in, conn.LastError() // such as a subscription that is not permitted
}

func (in *inbox) run(stop, _ context.Context) {
	var collector sync.WaitGroup
	collector.Go(func() {
		for {
			select {
			case m := <-in.arrivals:
				in.collect(m)
			case <-stop.Done():
				return
			}
		}
	})
	heartbeats := time.Tick(in.config.heartbeat)
	for stop.Err() == nil {
		select {
		case <-in.queued:
			in.deliver(stop)
		case <-heartbeats:
			in.deliver(stop)
			in.countDrops()
			if in.conn.IsConnected() {
				in.importer.expireSilentFlows()
			}
		case <-stop.Done():
		}
	}
	collector.Wait()
	in.drain(stop)
}

// drain unsubscribes, and imports what is left. Since stop has ended, each message is
// published or counted without waiting.
func (in *inbox) drain(stop context.Context) {
	in.countDrops()
	for _, s := range in.subscriptions {
		_ = s.Unsubscribe() // it fails only if nothing more can come anyway
	}
	for len(in.arrivals) > 0 {
		in.collect(<-in.arrivals)
	}
	in.deliver(stop)
}

// collect queues m and what has arrived behind it, as one delivery. It counts those
// for which there is no room as lost.
func (in *inbox) collect(m *nats.Msg) {
	count := min(1+len(in.arrivals), maxDelivery)
	room := int64(in.config.Memory) - in.bytes.Load()
	d := delivery{messages: make([]*nats.Msg, 0, count)}
	for i := range count {
		if i > 0 {
			m = <-in.arrivals
		}
		size := int64(m.Size() + messageOverhead)
		if d.bytes+size > room {
			in.counters.lose(Slow, errSlow)
			continue
		}
		d.messages = append(d.messages, m)
		d.bytes += size
	}
	if len(d.messages) == 0 {
		return
	}
	in.bytes.Add(d.bytes)
	in.mu.Lock()
	in.queue = append(in.queue, d)
	in.mu.Unlock()
	select {
	case in.queued <- struct{}{}:
	default:
	}
}

// deliver hands all that is queued to the importer.
func (in *inbox) deliver(ctx context.Context) {
	in.mu.Lock()
	queue := in.queue
	in.queue = nil
	in.mu.Unlock()
	for i, d := range queue {
		in.importer.handleAll(ctx, d.messages)
		queue[i] = delivery{} // frees the messages before their bytes are given back
		in.bytes.Add(-d.bytes)
	}
}

// countDrops counts the messages that nats.go has dropped because arrivals was full.
func (in *inbox) countDrops() {
	total := 0
	for _, s := range in.subscriptions {
		n, err := s.Dropped()
		if err != nil {
			return
		}
		total += n
	}
	in.counters.lost[Slow].Add(uint64(total - in.dropsCounted))
	in.dropsCounted = total
}
