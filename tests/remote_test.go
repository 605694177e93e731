package tests

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// remote is a child with one publisher or subscriber, which carries out commands. It
// answers each command with one line, which is "done" unless there is a result.
type remote struct {
	*testkit.Child
	t testing.TB
}

// remoteName is the name of every remote's session.
const remoteName = "remote-peer"

// do has the child carry out a command that has no result.
func (r remote) do(words ...any) {
	r.t.Helper()
	r.Send(words...)
	r.awaitDone()
}

// awaitDone waits for the end of a command that a start method gave.
func (r remote) awaitDone() {
	r.t.Helper()
	r.Expect("done")
}

// closeSession closes the child's session, and leaves the child running.
func (r remote) closeSession() {
	r.t.Helper()
	r.do("close-session")
}

// exit ends the child, which closes nothing first.
func (r remote) exit() {
	r.t.Helper()
	r.Send("exit")
	r.Finish()
}

// command is what a remote can be told to do. It returns the answer, or nil for "done".
type command func(args []string) (answer []any, err error)

// serveCommands is the main loop of a remote.
func serveCommands(p *testkit.Parent, session *ipc.Session, commands map[string]command) error {
	commands["close-session"] = func([]string) ([]any, error) { return nil, session.Close() }
	for {
		words := strings.Fields(p.ReadLine())
		if words[0] == "exit" {
			return nil
		}
		answer, err := commands[words[0]](words[1:])
		if err != nil {
			return err
		}
		if answer == nil {
			answer = []any{"done"}
		}
		p.Send(answer...)
	}
}

func atoi(word string) int { return testkit.Must(strconv.Atoi(word)) }

// remotePublisher is a publisher in another process.
type remotePublisher struct {
	remote
	source ipc.Source
}

// remotePublisher starts one. Only PoolBytes and History are taken from cfg.
func (f *fixture) remotePublisher(key string, cfg ipc.PublisherConfig) remotePublisher {
	f.T.Helper()
	p := remotePublisher{remote: remote{f.Start(publisherRole, key, cfg.PoolBytes, cfg.History), f.T}}
	p.Scan(&p.source)
	return p
}

var publisherRole = testkit.Role("publisher", func(p *testkit.Parent) error {
	ctx := context.Background()
	session := ipctest.JoinWith(p, ipc.Config{Name: remoteName})
	pub := testkit.Must(session.DeclarePublisher(p.Args[1], ipc.PublisherConfig{PoolBytes: p.Int(2), History: p.Int(3)}))
	p.Send(uint64(pub.Source()))
	return serveCommands(p, session, map[string]command{
		"send": func(args []string) ([]any, error) {
			return nil, testkit.ErrOf(ipctest.Send(ctx, pub, atoi(args[0]), atoi(args[1]), sizes(atoi(args[2]))))
		},
		"put": func(args []string) ([]any, error) {
			reached, err := pub.Put(ctx, []byte(args[0]), ipc.WithPriority(atoi(args[1])))
			return []any{reached}, err
		},
		"end": func([]string) ([]any, error) { return nil, pub.End() },
	})
})

// send publishes patterned messages, as [ipctest.Send] does.
func (p remotePublisher) send(from, to, size int) {
	p.t.Helper()
	p.do("send", from, to, size)
}

// startSend is send without the wait.
func (p remotePublisher) startSend(from, to, size int) { p.Send("send", from, to, size) }

// put publishes each text, which must reach that many subscribers.
func (p remotePublisher) put(wantReached int, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.startPut(text, 0)
		p.Expect(wantReached)
	}
}

// startPut begins a publish, and leaves its answer, which is the number reached, unread.
func (p remotePublisher) startPut(text string, priority int) { p.Send("put", text, priority) }

// leave makes the publisher go for that cause, and waits for its process to end.
func (p remotePublisher) leave(cause ipc.Cause) {
	p.t.Helper()
	switch cause {
	case ipc.Died:
		p.Kill()
	case ipc.Ended:
		p.do("end")
		p.exit()
	case ipc.Closed:
		p.closeSession()
		p.exit()
	}
}

// remoteSubscriber is a subscriber in another process.
type remoteSubscriber struct{ remote }

// remoteQueues are the kinds of queue that a remote subscriber can have.
var remoteQueues = map[string]func(capacity int) ipc.Queue{
	"ring":    ipc.Ring,
	"fifo":    ipc.FIFO,
	"no-wait": func(capacity int) ipc.Queue { return ipc.FIFO(capacity).BlockAtMost(0) },
}

// remoteSubscriber starts one, with a queue from [remoteQueues].
func (f *fixture) remoteSubscriber(keyExpr, queue string, capacity int) remoteSubscriber {
	f.T.Helper()
	return startSubscriber(f, keyExpr, queue, capacity, "")
}

// remoteMember starts a member of the group [workers], which subscribes to "k".
func (f *fixture) remoteMember(queue string, capacity int) remoteSubscriber {
	f.T.Helper()
	return startSubscriber(f, "k", queue, capacity, workers)
}

func startSubscriber(f *fixture, keyExpr, queue string, capacity int, group string) remoteSubscriber {
	f.T.Helper()
	s := remoteSubscriber{remote{f.Start(subscriberRole, keyExpr, queue, capacity, group), f.T}}
	s.awaitDone()
	return s
}

var subscriberRole = testkit.Role("subscriber", func(p *testkit.Parent) error {
	ctx := context.Background()
	session := ipctest.JoinWith(p, ipc.Config{Name: remoteName})
	cfg := ipc.SubscriberConfig{Queue: remoteQueues[p.Args[2]](p.Int(3)), Group: p.Args[4]}
	sub := testkit.Must(session.DeclareSubscriber(p.Args[1], cfg))
	p.Send("done")

	var held []ipc.Sample
	holdNext := func() ipc.Sample {
		sample := testkit.Must(sub.Recv(ctx))
		held = append(held, sample)
		return sample
	}
	return serveCommands(p, session, map[string]command{
		"consume": func(args []string) ([]any, error) {
			return nil, ipctest.Consume(ctx, sub, atoi(args[0]), atoi(args[1]), sizes(atoi(args[2])))
		},
		"receive": func([]string) ([]any, error) {
			sample := testkit.Must(sub.Recv(ctx))
			defer sample.Release()
			return []any{textOf(sample), sample.Missed()}, nil
		},
		"hold": func(args []string) ([]any, error) {
			for range atoi(args[0]) {
				holdNext()
			}
			return nil, nil
		},
		"hold-text": func([]string) ([]any, error) { return []any{textOf(holdNext())}, nil },
		"release": func(args []string) (_ []any, err error) {
			for _, sample := range held {
				err = errors.Join(err, ipctest.Intact(sample, sizes(atoi(args[0]))))
			}
			ipc.ReleaseAll(held)
			held = nil
			return nil, err
		},
		"write-payload": func([]string) ([]any, error) {
			held[0].Payload()[0]++
			return nil, nil
		},
		"counts": func([]string) ([]any, error) {
			stats := sub.Stats()
			return []any{stats.Received, stats.Missed, stats.Waiting}, nil
		},
		"close": func([]string) ([]any, error) { return nil, sub.Close() },
	})
})

// consume receives and checks patterned messages, as [ipctest.Consume] does.
func (s remoteSubscriber) consume(from, to, size int) {
	s.t.Helper()
	s.do("consume", from, to, size)
}

// startConsume is consume without the wait.
func (s remoteSubscriber) startConsume(from, to, size int) { s.Send("consume", from, to, size) }

// receive receives and releases a sample, which must have this [textOf] and this Missed.
func (s remoteSubscriber) receive(text string, missed int) {
	s.t.Helper()
	s.Send("receive")
	s.Expect(text, missed)
}

// hold receives n samples, and keeps them.
func (s remoteSubscriber) hold(n int) {
	s.t.Helper()
	s.do("hold", n)
}

// startHold is hold without the wait.
func (s remoteSubscriber) startHold(n int) { s.Send("hold", n) }

// holdText receives and keeps a sample, which must have this [textOf].
func (s remoteSubscriber) holdText(text string) {
	s.t.Helper()
	s.Send("hold-text")
	s.Expect(text)
}

// release releases all that is held, which must still be patterned messages of that size.
func (s remoteSubscriber) release(size int) {
	s.t.Helper()
	s.do("release", size)
}

// startWrite writes to the payload of the first sample that is held.
func (s remoteSubscriber) startWrite() { s.Send("write-payload") }

// expectCounts checks the three counts that add up to what was published.
func (s remoteSubscriber) expectCounts(received, missed, waiting int) {
	s.t.Helper()
	s.Send("counts")
	s.Expect(received, missed, waiting)
}

// close closes the subscriber, and leaves its session open.
func (s remoteSubscriber) close() {
	s.t.Helper()
	s.do("close")
}
