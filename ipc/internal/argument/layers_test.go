package argument_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
	"github.com/samepage-ipc/samepage/ipc/mq"
	"github.com/samepage-ipc/samepage/ipc/rpc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
	"github.com/samepage-ipc/samepage/ipc/typed"
)

// These tests check that one mistake matches the same errors in every layer.

var smallTensors = tensor.PublisherConfig{SlotBytes: 64}

func noReply(context.Context, *rpc.Request) (ipc.Loan, error) { return ipc.Loan{}, nil }

func expectAll(t *testing.T, what string, err error, kinds ...error) {
	t.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			t.Errorf("%s: %v does not match %q", what, err, kind)
		}
	}
}

func TestEveryBadKeyMatchesErrInvalidKeyAndErrInvalid(t *testing.T) {
	f := ipctest.New(t)
	s := f.Open()
	pub := f.PublisherIn(s, "**", ipc.PublisherConfig{})
	sub := f.SubscriberIn(s, "k", ipc.SubscriberConfig{})
	typedPub := testkit.Must(typed.DeclarePublisher[int](s, "**", ipc.PublisherConfig{}))
	typedSub := testkit.Must(typed.DeclareSubscriber[int](s, "k", ipc.SubscriberConfig{}))
	client := testkit.CloseAtEnd(t, testkit.Must(mq.Open(s, mq.Config{})))

	long := strings.Repeat("k", keyexpr.MaxLen+1)
	badExprs := []string{"", "/a", "a/", "a//b", "a?", "a*", "\xff", long}
	badKeys := append([]string{"a/*"}, badExprs...)
	badPatterns := []string{"", "a", "/", "/a/", "/a//b", "/a\x00", "/" + long}
	badTopics := append([]string{"/a/+"}, badPatterns...)
	// The keys of rpc and of health reports add to the user's, which must leave room for that.
	noRoom := []string{long[:keyexpr.MaxLen]}

	for name, entry := range map[string]struct {
		bad, alsoBad []string
		call         func(key string) error
	}{
		"keyexpr.Validate":    {bad: badExprs, call: keyexpr.Validate},
		"keyexpr.ValidateKey": {bad: badKeys, call: keyexpr.ValidateKey},
		"keyexpr.Canonize":    {bad: badExprs, call: func(k string) error { return testkit.ErrOf(keyexpr.Canonize(k)) }},

		"ipc.DeclarePublisher":  {bad: badExprs, call: func(k string) error { return testkit.ErrOf(s.DeclarePublisher(k, ipc.PublisherConfig{})) }},
		"ipc.DeclareSubscriber": {bad: badExprs, call: func(k string) error { return testkit.ErrOf(s.DeclareSubscriber(k, ipc.SubscriberConfig{})) }},
		"ipc.Put":               {bad: badKeys, call: func(k string) error { return testkit.ErrOf(s.Put(f.Ctx, k, nil)) }},
		"ipc.Delete":            {bad: badKeys, call: func(k string) error { return testkit.ErrOf(s.Delete(f.Ctx, k)) }},
		"ipc.WithKey":           {bad: badKeys, call: func(k string) error { return testkit.ErrOf(pub.Put(f.Ctx, nil, ipc.WithKey(k))) }},
		"ipc.Add":               {bad: badExprs, call: sub.Add},
		"ipc.Remove":            {bad: badExprs, call: sub.Remove},

		"typed.DeclarePublisher": {bad: badExprs, call: func(k string) error {
			return testkit.ErrOf(typed.DeclarePublisher[int](s, k, ipc.PublisherConfig{}))
		}},
		"typed.DeclareSubscriber": {bad: badExprs, call: func(k string) error {
			return testkit.ErrOf(typed.DeclareSubscriber[int](s, k, ipc.SubscriberConfig{}))
		}},
		"typed.Put":    {bad: badKeys, call: func(k string) error { return testkit.ErrOf(typedPub.Put(f.Ctx, 0, ipc.WithKey(k))) }},
		"typed.Add":    {bad: badExprs, call: typedSub.Add},
		"typed.Remove": {bad: badExprs, call: typedSub.Remove},

		"mq.Key":         {bad: badPatterns, call: func(k string) error { return testkit.ErrOf(mq.Key(k)) }},
		"mq.Publish":     {bad: badTopics, call: func(k string) error { return testkit.ErrOf(client.Publish(f.Ctx, k, nil, 0)) }},
		"mq.Subscribe":   {bad: badPatterns, call: client.Subscribe},
		"mq.Unsubscribe": {bad: badPatterns, call: client.Unsubscribe},

		"rpc.NewClient": {bad: badKeys, alsoBad: noRoom, call: func(k string) error {
			return testkit.ErrOf(rpc.NewClient(s, k, rpc.ClientConfig{}))
		}},
		"rpc.Serve": {bad: badExprs, alsoBad: noRoom, call: func(k string) error {
			return testkit.ErrOf(rpc.Serve(s, k, noReply, rpc.ServerConfig{}))
		}},
		"tensor.DeclarePublisher": {bad: badKeys, alsoBad: noRoom, call: func(k string) error {
			return testkit.ErrOf(tensor.DeclarePublisher(s, k, smallTensors))
		}},
		"tensor.DeclareSubscriber": {bad: badExprs, alsoBad: noRoom, call: func(k string) error {
			return testkit.ErrOf(tensor.DeclareSubscriber(s, k, tensor.SubscriberConfig{}))
		}},
	} {
		for _, key := range slices.Concat(entry.bad, entry.alsoBad) {
			expectAll(t, fmt.Sprintf("%s of %.16q", name, key), entry.call(key), ipc.ErrInvalidKey, ipc.ErrInvalid)
		}
	}

	expectAll(t, "an overlong topic", client.Subscribe("/"+long), syscall.ENOBUFS, ipc.ErrTooLarge)
	errno, _ := errors.AsType[syscall.Errno](client.Unsubscribe("/a/"))
	testkit.Equal(t, "the errno of unsubscribing from a malformed pattern", errno, syscall.ENOENT)
}

func TestALimitThatNeverPassesMatchesErrInvalidAndNotErrShortage(t *testing.T) {
	s := ipctest.New(t).Open()
	serve := func(cfg rpc.ServerConfig) error { return testkit.ErrOf(rpc.Serve(s, "k", noReply, cfg)) }
	declare := func(cfg tensor.PublisherConfig) error {
		cfg.SlotBytes = 64
		return testkit.ErrOf(tensor.DeclarePublisher(s, "k", cfg))
	}
	const tooMany = ipc.MaxCapacity + 1
	for name, err := range map[string]error{
		"mq Depth":          testkit.ErrOf(mq.Open(s, mq.Config{Depth: tooMany})),
		"typed Slots":       testkit.ErrOf(typed.DeclarePublisher[int](s, "k", ipc.PublisherConfig{Slots: tooMany})),
		"rpc client's pool": testkit.ErrOf(rpc.NewClient(s, "k", rpc.ClientConfig{PoolBytes: ipc.MaxPoolBytes + 1})),
		"rpc server's pool": serve(rpc.ServerConfig{PoolBytes: ipc.MaxPoolBytes + 1}),
		"rpc Concurrency":   serve(rpc.ServerConfig{Concurrency: tooMany}),
		"rpc MaxKept":       serve(rpc.ServerConfig{MaxKept: tooMany}),
		"tensor Slots":      declare(tensor.PublisherConfig{Slots: tooMany}),
		"tensor GPU Slots":  declare(tensor.PublisherConfig{Slots: 1<<16 + 1, Memory: tensor.Device}),
		"tensor MaxShape":   declare(tensor.PublisherConfig{MaxShape: make([]int64, tensor.MaxRank+1)}),
		"tensor Clock":      declare(tensor.PublisherConfig{Clock: strings.Repeat("c", tensor.MaxClockName+1)}),
		"tensor MaxHeld":    testkit.ErrOf(tensor.DeclareSubscriber(s, "k", tensor.SubscriberConfig{MaxHeld: tooMany})),
		"tensor rank":       testkit.ErrOf(tensor.Layout{DType: tensor.Uint8, Shape: make([]int64, tensor.MaxRank+1)}.Span()),
	} {
		expectAll(t, name, err, ipc.ErrLimit, ipc.ErrInvalid)
		testkit.Equal(t, name+" is a shortage", errors.Is(err, ipc.ErrShortage), false)
	}
	testkit.Equal(t, "a negative setting is a limit", errors.Is(serve(rpc.ServerConfig{Concurrency: -1}), ipc.ErrLimit), false)
}

func TestAShortageOfDescriptorsMatchesErrShortageAndPasses(t *testing.T) {
	testkit.SkipIfEmulated(t, "the emulator needs descriptors of its own")
	s := ipctest.New(t).Open()
	for name, declare := range map[string]func() (io.Closer, error){
		"typed":  func() (io.Closer, error) { return typed.DeclarePublisher[int](s, "k", ipc.PublisherConfig{Slots: 1}) },
		"tensor": func() (io.Closer, error) { return tensor.DeclarePublisher(s, "k", smallTensors) },
		"mq":     func() (io.Closer, error) { return mq.Open(s, mq.Config{}) },
		"client": func() (io.Closer, error) { return rpc.NewClient(s, "k", rpc.ClientConfig{}) },
		"server": func() (io.Closer, error) { return rpc.Serve(s, "k", noReply, rpc.ServerConfig{}) },
	} {
		restore := testkit.UseUpDescriptors(0)
		_, err := declare()
		restore()
		expectAll(t, name, err, ipc.ErrShortage, ipc.ErrLimit)
		testkit.Equal(t, name+" is invalid", errors.Is(err, ipc.ErrInvalid), false)
		testkit.OK(t, testkit.Must(declare()).Close())
	}
}

// nilContext is what a caller passes by mistake.
var nilContext context.Context

func firstError[T any](samples iter.Seq2[T, error]) error {
	for _, err := range samples {
		return err
	}
	return nil
}

func TestTypedAndMQRefuseANilContext(t *testing.T) {
	s := ipctest.New(t).Open()
	pub := testkit.Must(typed.DeclarePublisher[int](s, "k", ipc.PublisherConfig{}))
	sub := testkit.Must(typed.DeclareSubscriber[int](s, "k", ipc.SubscriberConfig{}))
	client := testkit.CloseAtEnd(t, testkit.Must(mq.Open(s, mq.Config{})))
	for name, err := range map[string]error{
		"Loan":            testkit.ErrOf(pub.Loan(nilContext)),
		"LoanSlice":       testkit.ErrOf(pub.LoanSlice(nilContext, 2)),
		"LoanBatch":       testkit.ErrOf(pub.LoanBatch(nilContext, make([]typed.Loan[int], 1))),
		"Publish":         testkit.ErrOf(pub.Publish(nilContext, testkit.Must(pub.TryLoan()))),
		"PublishBatch":    testkit.ErrOf(pub.PublishBatch(nilContext, []typed.Loan[int]{testkit.Must(pub.TryLoan())})),
		"Put":             testkit.ErrOf(pub.Put(nilContext, 0)),
		"PutSlice":        testkit.ErrOf(pub.PutSlice(nilContext, nil)),
		"Flush":           pub.Flush(nilContext),
		"FlushGroups":     pub.FlushGroups(nilContext),
		"WaitSubscribers": pub.WaitSubscribers(nilContext, 0),
		"Recv":            testkit.ErrOf(sub.Recv(nilContext)),
		"RecvBatch":       testkit.ErrOf(sub.RecvBatch(nilContext, make([]typed.Sample[int], 1))),
		"Samples":         firstError(sub.Samples(nilContext)),
	} {
		expectAll(t, name, err, ipc.ErrInvalid)
	}
	expectAll(t, "mq Publish", testkit.ErrOf(client.Publish(nilContext, "/k", nil, 0)), ipc.ErrInvalid, syscall.EINVAL)
	expectAll(t, "mq Receive", testkit.ErrOf(client.Receive(nilContext)), ipc.ErrInvalid, syscall.EINVAL)
	testkit.Equal(t, "published", pub.Stats().Published, 0)
}

func TestTensorRefusesANilContext(t *testing.T) {
	f := ipctest.New(t)
	s := f.Open()
	pub := testkit.Must(tensor.DeclarePublisher(s, "k", tensor.PublisherConfig{SlotBytes: 64, Clock: "c"}))
	sub := testkit.CloseAtEnd(t, testkit.Must(tensor.DeclareSubscriber(s, "k", tensor.SubscriberConfig{})))
	tool := f.SubscriberIn(s, "k", ipc.SubscriberConfig{})
	source := testkit.Must(tensor.FromSlice([]uint8{1}, 1))
	options := tensor.EmitOptions{Capture: tensor.Time{Clock: "c"}}
	testkit.Must(pub.EmitCopy(f.Ctx, source, 0, options))
	sample := testkit.Must(sub.Recv(f.Ctx))
	defer sample.Release()
	loan := func() tensor.Loan { return testkit.Must(pub.Loan(source.Layout)) }
	for name, err := range map[string]error{
		"WaitLoan":        testkit.ErrOf(pub.WaitLoan(nilContext, source.Layout)),
		"Emit":            testkit.ErrOf(pub.Emit(nilContext, loan(), options)),
		"EmitCaptured":    testkit.ErrOf(pub.EmitCaptured(nilContext, loan(), 0, tensor.EmitOptions{})),
		"EmitSample":      testkit.ErrOf(pub.EmitSample(nilContext, loan(), sample.Metadata())),
		"EmitCopy":        testkit.ErrOf(pub.EmitCopy(nilContext, source, 0, options)),
		"Publisher.Sync":  pub.Sync(nilContext),
		"WaitSubscribers": pub.WaitSubscribers(nilContext, 0),
		"Recv":            testkit.ErrOf(sub.Recv(nilContext)),
		"RecvHealth":      testkit.ErrOf(sub.RecvHealth(nilContext)),
		"Samples":         firstError(sub.Samples(nilContext)),
		"Sample.Sync":     sample.Sync(nilContext),
		"Export":          testkit.ErrOf(tensor.Export(nilContext, f.Take(tool))),
	} {
		expectAll(t, name, err, ipc.ErrInvalid)
		testkit.Mentions(t, err, "context is nil")
	}
	testkit.Equal(t, "published", pub.Stats().Published, 1)
}

func TestRPCRefusesANilContext(t *testing.T) {
	f := ipctest.New(t)
	s := f.Open()
	handler := func(_ context.Context, r *rpc.Request) (ipc.Loan, error) {
		for name, err := range map[string]error{
			"LoanContext": testkit.ErrOf(r.LoanContext(nilContext, 1)),
			"SendContext": r.SendContext(nilContext, testkit.Must(r.Loan(1))),
			"Reply":       r.Reply(nilContext, testkit.Must(r.Loan(1))),
			"Fail":        r.Fail(nilContext, io.EOF),
		} {
			expectAll(t, name, err, ipc.ErrInvalid)
		}
		return r.Copy([]byte("still answerable"))
	}
	server := testkit.CloseAtEnd(t, testkit.Must(rpc.Serve(s, "k", handler, rpc.ServerConfig{})))
	client := testkit.CloseAtEnd(t, testkit.Must(rpc.NewClient(s, "k", rpc.ClientConfig{})))
	for name, err := range map[string]error{
		"WaitServer": client.WaitServer(nilContext),
		"Loan":       testkit.ErrOf(client.Loan(nilContext, 1)),
		"Call":       testkit.ErrOf(client.Call(nilContext, testkit.Must(client.Loan(f.Ctx, 1)))),
		"CallBytes":  testkit.ErrOf(client.CallBytes(nilContext, nil)),
		"Stream":     testkit.ErrOf(client.Stream(nilContext, testkit.Must(client.Loan(f.Ctx, 1)))),
		"Shutdown":   server.Shutdown(nilContext),
	} {
		expectAll(t, name, err, ipc.ErrInvalid)
	}
	testkit.Equal(t, "reply", string(testkit.Must(client.CallBytes(f.Ctx, nil))), "still answerable")
}
