package bench

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/mq"
)

func openClients(b *testing.B) (d domain, sender, receiver *mq.Client) {
	d = newDomain(b)
	return d, must(mq.Open(d.sending, mq.Config{MaxMessage: 2 * large})), must(mq.Open(d.receiving, mq.Config{}))
}

// BenchmarkMQPublish receives with plain ipc, as its baseline does.
func BenchmarkMQPublish(b *testing.B) {
	for _, c := range []struct {
		name, topic string
		ctx         context.Context
	}{{"plain", "/" + key, ctx}, {"cancellable", "/" + key, b.Context()}, {"escaped", "/can/$engine/rpm", ctx}} {
		b.Run(c.name, func(b *testing.B) {
			besidePut(b, func(b *testing.B, size int) work {
				d, sender, _ := openClients(b)
				sub := must(d.receiving.DeclareSubscriber(must(mq.Key(c.topic)), fifo))
				payload := make([]byte, size)
				return func(n int) {
					for range n {
						must(sender.Publish(c.ctx, c.topic, payload, 0))
						must(sub.TryRecv()).Release()
					}
				}
			})
		})
	}
}

// BenchmarkMQReceive has a client on each side. Its baseline copies what it receives too.
func BenchmarkMQReceive(b *testing.B) {
	eachSize(b, func(b *testing.B, size int) {
		_, sender, receiver := openClients(b)
		testkit.Check(receiver.Subscribe("/can/+/rpm"))
		p := plainPair(b)
		payload := make([]byte, size)
		compare(b, func(n int) {
			for range n {
				must(sender.Publish(ctx, "/"+key, payload, 0))
				verify(len(must(receiver.Receive(ctx)).Payload) == size)
			}
		}, func(n int) {
			for range n {
				must(p.pub.Put(ctx, payload))
				sample := must(p.sub.Recv(ctx))
				verify(len(bytes.Clone(sample.Payload())) == size)
				sample.Release()
			}
		})
	})
}

func BenchmarkMQSubscribeAndUnsubscribe(b *testing.B) {
	_, _, c := openClients(b)
	for b.Loop() {
		testkit.Check(errors.Join(c.Subscribe("/can/*"), c.Unsubscribe("/can/*")))
	}
}
