package tensor_test

import (
	"context"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

const key = "cam/front"

var (
	ok    = testkit.OK
	is    = testkit.Is
	small = layout(tensor.Uint8, 4)
)

func layout(dtype tensor.DType, shape ...int64) tensor.Layout {
	return tensor.Layout{DType: dtype, Shape: shape}
}

func strided(l tensor.Layout, strides ...int64) tensor.Layout {
	l.Strides = strides
	return l
}

func errOf[T any](_ T, err error) error { return err }

// fixture is a private domain.
type fixture struct {
	testing.TB
	ctx     context.Context
	dir     string
	session *ipc.Session
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{TB: t, ctx: testkit.Context(t), dir: t.TempDir()}
	f.session = testkit.Must(ipc.Open(ipc.Config{Dir: f.dir}))
	t.Cleanup(func() { ok(t, f.session.Close()) })
	return f
}

func (f *fixture) publisher(cfg tensor.PublisherConfig) *tensor.Publisher {
	return f.publisherOf(key, cfg)
}

func (f *fixture) publisherOf(key string, cfg tensor.PublisherConfig) *tensor.Publisher {
	f.Helper()
	if cfg.SlotBytes == 0 {
		cfg.SlotBytes = 256
	}
	p, err := tensor.DeclarePublisher(f.session, key, cfg)
	ok(f, err)
	f.Cleanup(func() { ok(f, p.Close()) })
	return p
}

func (f *fixture) subscriber(queue ipc.Queue) *tensor.Subscriber { return f.subscriberTo(key, queue) }

func (f *fixture) subscriberTo(keyExpr string, queue ipc.Queue) *tensor.Subscriber {
	f.Helper()
	s, err := tensor.DeclareSubscriber(f.session, keyExpr, tensor.SubscriberConfig{Queue: queue})
	ok(f, err)
	f.Cleanup(func() { ok(f, s.Close()) })
	return s
}

func (f *fixture) loan(p *tensor.Publisher, l tensor.Layout) tensor.Loan {
	f.Helper()
	loan, err := p.Loan(l)
	ok(f, err)
	f.Cleanup(loan.Discard)
	return loan
}

// emit sends a small tensor, and returns how many it reached.
func (f *fixture) emit(p *tensor.Publisher, frame uint64) int {
	f.Helper()
	reached, err := p.Emit(f.ctx, f.loan(p, small), tensor.EmitOptions{FrameID: frame})
	ok(f, err)
	return reached
}

func (f *fixture) recv(s *tensor.Subscriber) tensor.Sample {
	f.Helper()
	sample, err := s.Recv(f.ctx)
	ok(f, err)
	f.Cleanup(sample.Release)
	return sample
}

func (f *fixture) expectFrame(s *tensor.Subscriber, frame uint64) tensor.Metadata {
	f.Helper()
	sample := f.recv(s)
	defer sample.Release()
	testkit.Equal(f, "frame", sample.Metadata().FrameID, frame)
	return sample.Metadata()
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
