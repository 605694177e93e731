package tests

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
	"github.com/samepage-ipc/samepage/ipc/typed"
)

// checked is a child under SAMEPAGE_CHECK that publishes to itself.
type checked struct {
	*testkit.Parent
	ctx     context.Context
	session *ipc.Session
	pub     *ipc.Publisher
	sub     *ipc.Subscriber
}

func newChecked(p *testkit.Parent) checked {
	s := ipctest.Join(p)
	return checked{
		Parent:  p,
		ctx:     context.Background(),
		session: s,
		pub:     testkit.Must(s.DeclarePublisher("k", ipc.PublisherConfig{})),
		sub:     testkit.Must(s.DeclareSubscriber("k", ipc.SubscriberConfig{MaxHeld: 1 << 20})),
	}
}

// here tells the parent the line that calls it, and returns 0 for use as an index there.
func (c checked) here() int {
	_, _, line, _ := runtime.Caller(1)
	c.Send(line)
	return 0
}

func (c checked) lend(size int) (ipc.Loan, []byte) {
	l := testkit.Must(c.pub.Loan(c.ctx, size))
	copy(l.Bytes(), "payload")
	return l, l.Bytes()
}

func (c checked) roundTrip(opts ...ipc.Option) ipc.Sample {
	l, _ := c.lend(len("payload"))
	testkit.Must(c.pub.Publish(c.ctx, l, opts...))
	return testkit.Must(c.sub.TryRecv())
}

func (c checked) lendBatch() []ipc.Loan {
	loans := make([]ipc.Loan, 100)
	return loans[:testkit.Must(c.pub.LoanBatch(c.ctx, 64, loans))]
}

func (c checked) lendValue() (*typed.Publisher[int64], typed.Loan[int64]) {
	pub := testkit.Must(typed.DeclarePublisher[int64](c.session, "value", ipc.PublisherConfig{}))
	return pub, testkit.Must(pub.Loan(c.ctx))
}

func (c checked) lendTensor() (*tensor.Publisher, tensor.Loan) {
	pub := testkit.Must(tensor.DeclarePublisher(c.session, "tensor", tensor.PublisherConfig{SlotBytes: 64}))
	return pub, testkit.Must(pub.Loan(tensor.Layout{DType: tensor.DTypeOf[float32](), Shape: []int64{4}}))
}

// lateUses each use a slice after its lifetime, on the line that they pass to here.
var lateUses = map[string]func(c checked){
	"loan after Publish": func(c checked) {
		c.roundTrip().Release() // the next would take the fast paths
		l, b := c.lend(64)
		testkit.Must(c.pub.Publish(c.ctx, l))
		b[c.here()] = 1
	},
	"loan after a failed Publish": func(c checked) {
		l, b := c.lend(64)
		_, _ = c.pub.Publish(c.ctx, l, ipc.WithPriority(-1))
		b[c.here()] = 1
	},
	"loan after Discard": func(c checked) {
		l, b := c.lend(1 << 20)
		l.Discard()
		c.lend(1 << 20) // the same buffer
		b[c.here()+len(b)-1] = 1
	},
	"loan truncated to nothing": func(c checked) {
		l, b := c.lend(1 << 20)
		l.Truncate(0)
		testkit.Must(c.pub.Publish(c.ctx, l))
		b[c.here()+len(b)-1] = 1
	},
	"loan after PublishBatch": func(c checked) {
		loans := c.lendBatch()
		b := loans[len(loans)-1].Bytes()
		testkit.Must(c.pub.PublishBatch(c.ctx, loans))
		b[c.here()] = 1
	},
	"payload after Release": func(c checked) {
		s := c.roundTrip()
		b := s.Payload()
		s.Release()
		for range 1000 {
			c.roundTrip().Release()
		}
		c.Send(b[c.here()])
	},
	"attachment after Release": func(c checked) {
		s := c.roundTrip(ipc.WithAttachment([]byte("attachment")))
		b := s.Attachment()
		s.Release()
		c.Send(b[c.here()])
	},
	"payload while another handle lives": func(c checked) {
		s := c.roundTrip()
		b := s.Payload()
		second := s.Retain()
		s.Release()
		_ = bytes.Clone(second.Payload())
		c.Send(b[c.here()])
	},
	"payload of a second handle": func(c checked) {
		s := c.roundTrip()
		second := s.Retain()
		b := second.Payload()
		second.Release()
		_ = bytes.Clone(s.Payload())
		c.Send(b[c.here()])
	},
	"payload in a batch": func(c checked) {
		testkit.Must(c.pub.PublishBatch(c.ctx, c.lendBatch()))
		samples := make([]ipc.Sample, 3)
		testkit.Must(c.sub.RecvBatch(c.ctx, samples))
		b := samples[1].Payload()
		ipc.ReleaseAll(samples[:2])
		_ = bytes.Clone(samples[2].Payload())
		c.Send(b[c.here()])
	},
	"typed loan": func(c checked) {
		pub, l := c.lendValue()
		values := l.Values()
		testkit.Must(pub.Publish(c.ctx, l))
		values[c.here()] = 1
	},
	"typed sample": func(c checked) {
		sub := testkit.Must(typed.DeclareSubscriber[int64](c.session, "value", ipc.SubscriberConfig{}))
		pub, l := c.lendValue()
		testkit.Must(pub.Publish(c.ctx, l))
		s := testkit.Must(sub.TryRecv())
		values := s.Values()
		s.Release()
		c.Send(values[c.here()])
	},
	"tensor loan": func(c checked) {
		pub, l := c.lendTensor()
		elements := testkit.Must(tensor.Elements[float32](l.Tensor()))
		testkit.Must(pub.Emit(c.ctx, l, tensor.EmitOptions{}))
		elements[c.here()] = 1
	},
	"tensor sample": func(c checked) {
		sub := testkit.Must(tensor.DeclareSubscriber(c.session, "tensor", tensor.SubscriberConfig{}))
		pub, l := c.lendTensor()
		testkit.Must(pub.Emit(c.ctx, l, tensor.EmitOptions{}))
		s := testkit.Must(sub.TryRecv())
		elements := testkit.Must(tensor.Elements[float32](s.Tensor()))
		s.Release()
		c.Send(elements[c.here()])
	},
}

func (f *fixture) startChecked(role string, args ...any) *testkit.Child {
	testkit.SkipIfEmulated(f.T, "its mremap does not duplicate mappings")
	return f.StartWith(testkit.Options{Env: []string{"SAMEPAGE_CHECK=1"}}, role, args...)
}

var lateUser = testkit.Role("late-user", func(p *testkit.Parent) error {
	lateUses[p.Args[1]](newChecked(p))
	return nil
})

// firstFrame finds the line at which the running goroutine left the runtime.
var firstFrame = regexp.MustCompile(`(?s)unexpected fault address.*?runtime\.sigpanic\(\)\n[^\n]*\n[^\n]*\n\t\S*/(\w+\.go:\d+)`)

func TestCheckModeFaultsAtTheLateUse(t *testing.T) {
	for name := range lateUses {
		t.Run(name, func(t *testing.T) {
			child := newFixture(t).startChecked(lateUser, name)
			var line int
			child.Scan(&line)
			child.Wait()
			found := firstFrame.FindStringSubmatch(child.Stderr())
			if found == nil {
				t.Fatal("the child did not fault")
			}
			testkit.Equal(t, "the traceback's first line", found[1], fmt.Sprint("check_mode_test.go:", line))
		})
	}
}

// manyHandles retains one sample more often than check mode has mappings for. It reports the
// last handle's bytes, its peak of mappings, and how many went with the sample.
var manyHandles = testkit.Role("many-handles", func(p *testkit.Parent) error {
	c := newChecked(p)
	l, b := c.lend(len("payload"))
	c.lend(2 * os.Getpagesize()) // the kernel would merge mappings of neighbouring pages
	testkit.Must(c.pub.Publish(c.ctx, l, ipc.WithAttachment(b[:3])))
	first := testkit.Must(c.sub.TryRecv())
	mappings := func() int { return bytes.Count(testkit.Must(os.ReadFile("/proc/self/maps")), []byte("\n")) }

	// More handles than there can be mappings, and every other one ended.
	shared := testkit.Count().Mappings
	handles := make([]ipc.Sample, 40000)
	for i := range handles {
		handles[i] = first.Retain()
		first.Retain().Release()
	}
	peak := mappings()
	last := handles[len(handles)-1]
	first.Release()
	p.Send(string(last.Payload()), string(last.Attachment()))
	ipc.ReleaseAll(handles)
	p.Send(peak, shared-testkit.Count().Mappings)
	p.ReadLine()
	return nil
})

func TestCheckModeKeepsToItsMappings(t *testing.T) {
	child := newFixture(t).startChecked(manyHandles)
	child.Expect("payload pay")
	var peak, freed int
	child.Scan(&peak, &freed)
	if peak < 16384 || peak > 26000 {
		t.Fatalf("the child had %d mappings", peak)
	}
	testkit.Equal(t, "mappings that went with the first sample", freed, 2)
	testkit.Eventually(t, func() bool { return strings.Contains(child.Stderr(), "leaves some slices unchecked") })
}
