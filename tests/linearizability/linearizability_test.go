package linearizability

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

const (
	recordedPublishers = 3   // processes
	recordedWriters    = 2   // goroutines in each
	recordedPerWriter  = 250 // publishes by each
	recordedPriorities = 2
)

func TestMain(m *testing.M) { testkit.Main(m, testkit.Roles{"publisher": recordingPublisher}) }

// queueEvent is a publish, a receive, or a TryRecv that found nothing.
type queueEvent struct {
	kind     queueEventKind
	id       int
	priority int
	rank     int // the sample's place among those received at its priority
}

type queueEventKind int

const (
	samplePublished queueEventKind = iota
	sampleReceived
	foundNothing
)

// queueState counts samples at each priority.
type queueState struct{ in, out [recordedPriorities]int }

// priorityQueueModel is one lossless queue, highest priority first and otherwise
// in order. With a single receiver there is only one order in which the samples
// can have entered it, so the checker is spared trying the others.
var priorityQueueModel = porcupine.Model{
	Init: func() any { return queueState{} },
	Step: func(state, input, _ any) (bool, any) {
		s, e := state.(queueState), input.(queueEvent)
		p := e.priority
		switch e.kind {
		case samplePublished:
			s.in[p]++
			return e.rank == s.in[p], s
		case sampleReceived:
			s.out[p]++
			return e.rank == s.out[p] && e.rank <= s.in[p] && slices.Equal(s.in[p+1:], s.out[p+1:]), s
		default:
			return s.in == s.out, s
		}
	},
}

// recordingPublisher publishes from several goroutines, and reports when each
// publish began and returned. Each goroutine replaces its publisher now and
// then, or uses Session.Put, so that links come and go among the samples.
func recordingPublisher(p *testkit.Parent) error {
	s := ipctest.Join(p)
	ctx := context.Background()
	p.Send("joined")
	p.Expect("go")
	var (
		writers sync.WaitGroup
		records [recordedWriters][][]any
	)
	for w := range records {
		writer := p.Int(1)*recordedWriters + w
		writers.Go(func() {
			random := rand.New(rand.NewPCG(4, uint64(writer)))
			pub := testkit.Must(s.DeclarePublisher("k", ipc.PublisherConfig{}))
			for i := range recordedPerWriter {
				id := writer*recordedPerWriter + i
				priority := random.IntN(recordedPriorities)
				payload := binary.LittleEndian.AppendUint32(nil, uint32(id))
				began := clock.Machine()
				if writer%3 == 0 {
					testkit.Must(s.Put(ctx, "k", payload, ipc.WithPriority(priority)))
				} else {
					testkit.Must(pub.Put(ctx, payload, ipc.WithPriority(priority)))
				}
				records[w] = append(records[w], []any{id, priority, began, clock.Machine()})
				if random.IntN(40) == 0 {
					testkit.Check(pub.Close())
					pub = testkit.Must(s.DeclarePublisher("k", ipc.PublisherConfig{}))
				}
			}
		})
	}
	writers.Wait()
	for _, record := range slices.Concat(records[:]...) {
		p.Send(record...)
	}
	return s.Close()
}

// recordHistory returns the receives, in order, and then the publishes.
func recordHistory(t *testing.T, cfg ipc.SubscriberConfig) (history []porcupine.Operation) {
	f := ipctest.NewUnchecked(t)
	sub := f.Subscriber("k", cfg)
	var children []*testkit.Child
	for i := range recordedPublishers {
		children = append(children, f.Start("publisher", i))
		children[i].Expect("joined")
	}
	for _, child := range children {
		child.Send("go")
	}
	for left := recordedPublishers * recordedWriters * recordedPerWriter; left > 0; left-- {
		began := clock.Machine()
		sample, err := sub.TryRecv()
		if errors.Is(err, ipc.ErrEmpty) {
			history = append(history, porcupine.Operation{Input: queueEvent{kind: foundNothing}, Call: began, Return: clock.Machine()})
			began = clock.Machine()
			sample, err = sub.Recv(f.Ctx)
		}
		returned := clock.Machine()
		testkit.OK(t, err)
		e := queueEvent{kind: sampleReceived, id: int(binary.LittleEndian.Uint32(sample.Payload())), priority: sample.Priority()}
		history = append(history, porcupine.Operation{Input: e, Call: began, Return: returned})
		sample.Release()
	}
	for _, child := range children {
		for range recordedWriters * recordedPerWriter {
			var (
				e  queueEvent
				op porcupine.Operation
			)
			child.Scan(&e.id, &e.priority, &op.Call, &op.Return)
			op.Input = e
			history = append(history, op)
		}
		child.Finish()
	}
	f.ExpectEmpty(sub)
	return history
}

// isLinearizable ranks each sample by the order of the receives, which must come first
// in the history, and checks the result against the model.
func isLinearizable(history []porcupine.Operation) bool {
	history = slices.Clone(history)
	var counts [recordedPriorities]int
	ranks := map[int]int{}
	for i := range history {
		e := history[i].Input.(queueEvent)
		if e.kind == sampleReceived {
			counts[e.priority]++
			ranks[e.id] = counts[e.priority]
		}
		e.rank = ranks[e.id]
		history[i].Input = e
	}
	return porcupine.CheckOperations(priorityQueueModel, history)
}

func TestConcurrentHistoriesAreLinearizable(t *testing.T) {
	for name, cfg := range map[string]ipc.SubscriberConfig{
		"rendezvous": ipctest.FIFO(0),
		"short-fifo": ipctest.FIFO(2),
		"long-fifo":  ipctest.FIFO(4096),
		"ring":       ipctest.Ring(4096),
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Equal(t, "linearizable", isLinearizable(recordHistory(t, cfg)), true)
		})
	}
}

func TestDoctoredHistoriesAreNotLinearizable(t *testing.T) {
	honest := recordHistory(t, ipctest.FIFO(4))
	// Two receives of one writer's samples, which it published one after the other.
	var pair []int
	for i, op := range honest {
		if e := op.Input.(queueEvent); e.kind == sampleReceived && e.priority == 0 && e.id < recordedPerWriter && len(pair) < 2 {
			pair = append(pair, i)
		}
	}
	a, b := pair[0], pair[1]
	for name, doctor := range map[string]func([]porcupine.Operation){
		"reordered":  func(h []porcupine.Operation) { h[a].Input, h[b].Input = h[b].Input, h[a].Input },
		"duplicated": func(h []porcupine.Operation) { h[b].Input = h[a].Input },
		"lost":       func(h []porcupine.Operation) { h[a].Input = queueEvent{kind: foundNothing} },
	} {
		doctored := slices.Clone(honest)
		doctor(doctored)
		testkit.Equal(t, name+" is linearizable", isLinearizable(doctored), false)
	}
}

func TestQueueModelInsistsOnPriorityAndPromptness(t *testing.T) {
	sequential := func(events ...queueEvent) (history []porcupine.Operation) {
		for i, e := range events {
			history = append(history, porcupine.Operation{Input: e, Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		slices.SortStableFunc(history, func(a, b porcupine.Operation) int {
			return int(b.Input.(queueEvent).kind - a.Input.(queueEvent).kind) // publishes last
		})
		return history
	}
	putLow, putHigh := queueEvent{id: 1}, queueEvent{id: 2, priority: 1}
	getLow, getHigh := queueEvent{kind: sampleReceived, id: 1}, queueEvent{kind: sampleReceived, id: 2, priority: 1}
	testkit.Equal(t, "high first", isLinearizable(sequential(putLow, putHigh, getHigh, getLow)), true)
	testkit.Equal(t, "low first", isLinearizable(sequential(putLow, putHigh, getLow, getHigh)), false)
	testkit.Equal(t, "found late", isLinearizable(sequential(putLow, queueEvent{kind: foundNothing}, getLow)), false)
}
