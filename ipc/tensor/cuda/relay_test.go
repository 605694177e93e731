package cuda_test

import (
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
	"github.com/samepage-ipc/samepage/ipc/tensor/cuda"
)

// stage is a publisher of results, and the subscriber after it.
type stage struct {
	*fixture
	pub *tensor.Publisher
	sub *tensor.Subscriber
}

// newStage has one slot, so that each result takes the place of the last.
func (f *fixture) newStage(key string, memory tensor.Memory) stage {
	s := stage{fixture: f}
	s.pub = testkit.Must(tensor.DeclarePublisher(f.session, key, tensor.PublisherConfig{Memory: memory, Slots: 1, SlotBytes: frameBytes}))
	s.sub = testkit.Must(tensor.DeclareSubscriber(f.session, key, tensor.SubscriberConfig{}))
	f.Cleanup(func() { ok(f, s.pub.Close()); ok(f, s.sub.Close()) })
	if memory != tensor.Host {
		f.emit(s.pub, 0)
		f.warmUp(s.sub)
	}
	return s
}

// forward publishes the scratch buffer in order on a stream, and returns the result as it is received.
func (s stage) forward(stream tensor.Stream) tensor.Sample {
	loan := testkit.Must(s.pub.WaitLoan(s.ctx, frame))
	check(s.gpu.Copy(stream, cuda.Address(loan.Tensor()), s.scratch, frameBytes))
	check(loan.Commit(stream))
	testkit.Must(s.pub.Emit(s.ctx, loan, plain))
	return s.recv(s.sub)
}

// lateInput returns a tensor that its producer has yet to write.
func (f *fixture) lateInput(sub *tensor.Subscriber) (tensor.Sample, child) {
	producer := f.startProducer(tensor.Device, 2, frameBytes)
	producer.do("emit 0")
	f.warmUp(sub)
	producer.do("hold", "emit 7")
	return f.recv(sub), producer
}

func (f *fixture) kill(producer child, sub *tensor.Subscriber) {
	producer.Kill()
	is(f, testkit.ErrOf(sub.Recv(f.ctx)), ipc.ErrDisconnected)
}

func TestWhatIsMadeFromAnAbandonedTensorIsAbandoned(t *testing.T) {
	for name, releaseFirst := range map[string]bool{"input held": false, "input released": true} {
		t.Run(name, func(t *testing.T) {
			onStreams(t, func(f *fixture, memory tensor.Memory) {
				sub, second, third := f.subscriber(ipc.FIFO(8)), f.newStage("second", memory), f.newStage("third", memory)
				next, unrelated := f.newStream(), f.newStream()
				pass := func(input tensor.Sample) (result, further tensor.Sample) {
					f.read(f.stream, input)
					if releaseFirst {
						input.Release()
					}
					result = second.forward(f.stream)
					input.Release()
					f.read(next, result)
					further = third.forward(next)
					result.Release()
					is(f, further.Err(), tensor.ErrPending)
					return result, further
				}

				var spoiled []tensor.Sample
				for range 2 {
					input, producer := f.lateInput(sub)
					result, further := pass(input)
					f.kill(producer, sub)
					is(f, further.Sync(f.ctx), tensor.ErrAbandoned)
					further.Release()
					spoiled = append(spoiled, result, further)
				}

				input, producer := f.lateInput(sub)
				result, further := pass(input)
				producer.do("go")
				ok(f, further.Sync(f.ctx))
				ok(f, result.Err())
				testkit.Equal(f, "word", f.wordAt(unrelated, cuda.Address(further.Tensor())), 7)
				for _, sample := range spoiled { // though their slots have been used since
					is(f, sample.Err(), tensor.ErrAbandoned)
				}
			})
		})
	}
}

func TestAnAbandonedInputSpoilsEachOutputOfItsStreamAndNoOther(t *testing.T) {
	f := newFixture(t)
	sub, other := f.subscriber(ipc.FIFO(8)), f.newStream()
	early, late, host := f.newStage("early", tensor.Device), f.newStage("late", tensor.Device), f.newStage("host", tensor.Host)
	fused := f.newStage("fused", tensor.Device)
	verdict := func(s stage, stream tensor.Stream) error {
		sample := s.forward(stream)
		defer sample.Release()
		return sample.Sync(f.ctx)
	}
	input, producer := f.lateInput(sub)
	f.read(f.stream, input)
	f.kill(producer, sub)
	ok(t, f.gpu.Synchronize(f.stream))

	ok(t, verdict(early, other))
	is(t, verdict(early, f.stream), tensor.ErrAbandoned)
	is(t, verdict(early, f.stream), tensor.ErrAbandoned)
	input.Release()
	is(t, verdict(late, f.stream), tensor.ErrAbandoned)
	scratch := tensor.Tensor{Layout: frame, Memory: tensor.Device, DevicePtr: f.scratch}
	is(t, testkit.ErrOf(host.pub.EmitCopy(f.ctx, scratch, f.stream, plain)), tensor.ErrAbandoned)
	is(t, verdict(early, f.stream), tensor.ErrAbandoned)

	// With the next input they recover, but a result that had yet to come may combine the two.
	producer = f.startProducer(tensor.Device, 2, frameBytes)
	producer.do("emit 1")
	f.warmUp(sub)
	ok(t, verdict(early, f.stream))
	ok(t, verdict(late, f.stream))
	is(t, verdict(fused, f.stream), tensor.ErrAbandoned)
}

func TestAStageThatSkipsAnAbandonedInputLosesNoOther(t *testing.T) {
	f := newFixture(t)
	sub, next := f.subscriber(ipc.FIFO(8)), f.newStage("next", tensor.Device)
	input, producer := f.lateInput(sub)
	f.read(f.stream, input)
	f.kill(producer, sub)
	is(t, input.Sync(f.ctx), tensor.ErrAbandoned)
	input.Release()

	input, producer = f.lateInput(sub)
	f.read(f.stream, input)
	result := next.forward(f.stream)
	producer.do("go")
	ok(t, result.Sync(f.ctx))
}

func TestAStageFinishesWhileTheDriverFreesMemory(t *testing.T) {
	f := newFixture(t)
	sub, second, next := f.subscriber(ipc.FIFO(8)), f.newStage("second", tensor.Device), f.newStream()
	spare := testkit.Must(f.gpu.Alloc(tensor.Device, frameBytes))
	input, producer := f.lateInput(sub)
	f.read(f.stream, input)
	result := second.forward(f.stream)
	f.read(next, result) // which only this process's host can let go on
	freed := make(chan error)
	go func() { freed <- f.gpu.Free(spare) }()
	time.Sleep(moment)
	producer.do("go")
	ok(t, <-freed)
	ok(t, result.Sync(f.ctx))
}
