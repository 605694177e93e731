package bridge

import (
	"bytes"
	"io"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/healthreport"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

func TestTensorOfSixMegabytes(t *testing.T) {
	inBothModes(t, 0, func(t *testing.T, near, far machine, lossless bool) {
		ctx := near.Ctx
		pixels := noise(1080 * 1920 * 3)
		config := tensor.PublisherConfig{SlotBytes: len(pixels), Slots: 2, Clock: "ptp", ClockHealth: true}
		pub := testkit.Must(tensor.DeclarePublisher(near.session, "cam/left", config))
		report := tensor.HealthReport{Health: tensor.Degraded, Reason: tensor.ReasonLockLost}
		began := time.Now()
		testkit.OK(t, pub.ReportClockHealth(report))
		// The report goes out before there is anyone to take it.
		out := near.startBridge(Config{Out: []string{"cam/*"}, Lossless: lossless})
		testkit.Eventually(t, func() bool { return out.Stats().Out > 0 })
		in := far.startBridge(Config{In: []string{"cam/**"}, Lossless: lossless})
		testkit.Eventually(t, func() bool { return in.Stats().In == 1 })

		sub := testkit.Must(tensor.DeclareSubscriber(far.session, "cam/left", tensor.SubscriberConfig{}))
		update := testkit.Must(sub.RecvHealth(ctx))
		if update.HealthReport != report || update.Age > time.Since(began)+time.Second {
			t.Errorf("got %+v", update)
		}
		options := tensor.EmitOptions{Capture: tensor.Time{Clock: "ptp", Nanos: 42}, FrameID: 7}
		testkit.Must(pub.EmitCopy(ctx, testkit.Must(tensor.FromSlice(pixels, 1080, 1920, 3)), 0, options))
		testkit.OK(t, pub.End())

		frame := testkit.Must(sub.Recv(ctx))
		testkit.Equal(t, "layout", frame.Tensor().String(), "uint8[1080 1920 3]")
		testkit.Equal(t, "options", frame.Metadata().EmitOptions, options)
		testkit.Equal(t, "the report's source", update.Source, frame.Source())
		testkit.Equal(t, "stamped", frame.Metadata().Published.IsZero(), false)
		testkit.Equal(t, "same pixels", bytes.Equal(frame.Tensor().Data, pixels), true)
		frame.Release()
		_, err := sub.Recv(ctx)
		testkit.Is(t, err, io.EOF)
		_, err = sub.TryRecvHealth()
		testkit.Is(t, err, ipc.ErrEmpty)
		expectNoLoss(t, in, out)
	})
}

func TestADeviceTensorIsRefusedByName(t *testing.T) {
	inBothModes(t, 0, func(t *testing.T, near, far machine, lossless bool) {
		var log testkit.Log
		in := far.startBridge(Config{In: everything, Lossless: lossless})
		out := near.startBridge(Config{Out: everything, Lossless: lossless, Logger: log.Logger()})
		sub := far.listen("**", 8)
		other := near.publisher("other")
		for _, key := range []string{"gpu/a", "gpu/b"} {
			pub := near.publisher(key)
			near.put(pub, nil, ipctest.AsDeviceTensor()...)
			near.put(pub, nil, ipctest.AsDeviceTensor()...)
		}
		near.put(other, []byte("crosses"))
		sub.expectText("other", "crosses")
		out.awaitLoss(t, Unreadable, 4)
		expectNoLoss(t, in)
		out.stop()
		testkit.Equal(t, "warnings", log.Count("refusing"), 2)
		log.Await(t, "key=gpu/a", "key=gpu/b", "only a CUDA program")
	})
}

func TestAPinnedTensorCrossesOnceItIsWritten(t *testing.T) {
	inBothModes(t, 0, func(t *testing.T, near, far machine, lossless bool) {
		in := far.startBridge(Config{In: everything, Lossless: lossless})
		out := near.startBridge(Config{Out: everything, Lossless: lossless})
		sub := testkit.Must(tensor.DeclareSubscriber(far.session, "cam", tensor.SubscriberConfig{}))
		finish := ipctest.PublishUnfinished(t, near.session, "cam")
		testkit.Eventually(t, func() bool { return out.exporter.subscriber.Stats().Held == 1 })
		finish(7)
		frame := testkit.Must(sub.Recv(testkit.Context(t)))
		defer frame.Release()
		testkit.Equal(t, "memory", frame.Metadata().Memory, tensor.Host)
		testkit.Equal(t, "sevens", bytes.Count(frame.Tensor().Data, []byte{7}), 64)
		expectNoLoss(t, in, out)
	})
}

func TestAStalledGPUHoldsUpOtherKeysOnlyUntilItsTimeout(t *testing.T) {
	_, near, far := twoMachines(t, natstest.Options{})
	far.startBridge(Config{In: everything})
	out := near.startBridge(Config{Out: everything, Patience: time.Millisecond})
	sub := far.listen("**", 8)
	ipctest.PublishUnfinished(t, near.session, "cam")
	near.put(near.publisher("other"), []byte("crosses"))
	sub.expectText("other", "crosses")
	out.awaitLoss(t, Unreadable, 1)
}

func TestReportTimeIsTranslated(t *testing.T) {
	var here clockOffset
	arrive := func(made time.Time) time.Duration {
		report := make([]byte, healthreport.Bytes)
		littleEndian.PutUint64(report[healthreport.TimeAt:], uint64(made.UnixNano()))
		here.toMachine(report)
		return time.Duration(clock.Machine() - int64(littleEndian.Uint64(report[healthreport.TimeAt:])))
	}
	began := time.Now()
	if age := arrive(began.Add(-5 * time.Second)); age < 4*time.Second || age > 6*time.Second+time.Since(began) {
		t.Errorf("a report from 5 s ago has the age %v", age)
	}
	if age := arrive(began.Add(time.Hour)); age < 0 {
		t.Errorf("a report from the future has the age %v", age)
	}
}
