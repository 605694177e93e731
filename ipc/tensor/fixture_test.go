package tensor_test

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

const key = "cam/front"

var small = layout(tensor.Uint8, 4)

func layout(dtype tensor.DType, shape ...int64) tensor.Layout {
	return tensor.Layout{DType: dtype, Shape: shape}
}

func strided(l tensor.Layout, strides ...int64) tensor.Layout {
	l.Strides = strides
	return l
}

// fixture is a private domain, and the one session in which a test declares its handles.
type fixture struct {
	*ipctest.Fixture
	session *ipc.Session
}

func newFixture(t *testing.T) *fixture { return withSession(ipctest.New(t)) }

func newParallelFixture(t *testing.T) *fixture { return withSession(ipctest.NewParallel(t)) }

func withSession(f *ipctest.Fixture) *fixture { return &fixture{f, f.Open()} }

func (f *fixture) publisher(cfg tensor.PublisherConfig) *tensor.Publisher {
	return f.publisherOf(key, cfg)
}

// publisherOf declares a publisher, whose slots have 256 bytes unless cfg says otherwise.
func (f *fixture) publisherOf(key string, cfg tensor.PublisherConfig) *tensor.Publisher {
	f.T.Helper()
	if cfg.SlotBytes == 0 {
		cfg.SlotBytes = 256
	}
	p, err := tensor.DeclarePublisher(f.session, key, cfg)
	testkit.OK(f.T, err)
	return testkit.CloseAtEnd(f.T, p)
}

func (f *fixture) subscriber(queue ipc.Queue) *tensor.Subscriber { return f.subscriberTo(key, queue) }

func (f *fixture) subscriberTo(keyExpr string, queue ipc.Queue) *tensor.Subscriber {
	f.T.Helper()
	s, err := tensor.DeclareSubscriber(f.session, keyExpr, tensor.SubscriberConfig{Queue: queue})
	testkit.OK(f.T, err)
	return testkit.CloseAtEnd(f.T, s)
}

func (f *fixture) loan(p *tensor.Publisher, l tensor.Layout) tensor.Loan {
	f.T.Helper()
	loan, err := p.Loan(l)
	testkit.OK(f.T, err)
	f.T.Cleanup(loan.Discard)
	return loan
}

// emit sends a small tensor, and returns how many it reached.
func (f *fixture) emit(p *tensor.Publisher, frame uint64) int {
	f.T.Helper()
	reached, err := p.Emit(f.Ctx, f.loan(p, small), tensor.EmitOptions{FrameID: frame})
	testkit.OK(f.T, err)
	return reached
}

func (f *fixture) recv(s *tensor.Subscriber) tensor.Sample {
	f.T.Helper()
	sample, err := s.Recv(f.Ctx)
	testkit.OK(f.T, err)
	f.T.Cleanup(sample.Release)
	return sample
}

// expectFrame receives and releases a tensor with that FrameID, and returns its metadata.
func (f *fixture) expectFrame(s *tensor.Subscriber, frame uint64) tensor.Metadata {
	f.T.Helper()
	sample := f.recv(s)
	defer sample.Release()
	testkit.Equal(f.T, "frame", sample.Metadata().FrameID, frame)
	return sample.Metadata()
}
