package situations

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// stage is what an actor has: a session, and at most one handle of each kind.
type stage struct {
	dir, name string
	session   *ipc.Session
	pub       *ipc.Publisher
	sub       *ipc.Subscriber
	held      []ipc.Sample
	relieve   func()
}

type words []string

func (w words) int(i int) int { return testkit.Must(strconv.Atoi(w[i])) }

// A command's result is printed for the test. Each file adds those that it needs.
type command func(s *stage, w words) (any, error)

var commands = map[string]command{}

func define(name string, c command) string {
	commands[name] = c
	return name
}

// An action is a command without a result.
func action(name string, run func(s *stage, w words) error) string {
	return define(name, func(s *stage, w words) (any, error) { return "", run(s, w) })
}

// kinds are the errors that an actor tells apart.
var kinds = []error{ipc.ErrLimit, ipc.ErrIncompatible, ipc.ErrEmpty, fs.ErrPermission}

// act obeys a command a line. After "begin" the command runs in the background,
// and "finish" gives its answer.
func act(p *testkit.Parent) error {
	s := &stage{dir: p.Args[0], name: p.Args[1]}
	background := make(chan string, 1)
	for {
		switch w := words(strings.Fields(p.ReadLine())); w[0] {
		case "begin":
			go func() { background <- s.answer(w[1:]) }()
			p.Send("ok")
		case "finish":
			p.Send(<-background)
		default:
			p.Send(s.answer(w))
		}
	}
}

func (s *stage) answer(w words) string {
	result, err := commands[w[0]](s, w[1:])
	if err == nil {
		return fmt.Sprint("ok ", result)
	}
	kind := slices.IndexFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
	return fmt.Sprintf("failed %d %s", kind, strings.ReplaceAll(err.Error(), "\n", "; "))
}

var ctx = context.Background()

var (
	open = action("open", func(s *stage, _ words) (err error) {
		s.session, err = ipc.Open(ipc.Config{Dir: s.dir, Name: s.name})
		return err
	})
	closeSession    = action("close", func(s *stage, _ words) error { return s.session.Close() })
	closePublisher  = action("close-publisher", func(s *stage, _ words) error { return s.pub.Close() })
	closeSubscriber = action("close-subscriber", func(s *stage, _ words) error { return s.sub.Close() })

	// publish KEY
	publish = action("publish", func(s *stage, w words) (err error) {
		s.pub, err = s.session.DeclarePublisher(w[0], ipc.PublisherConfig{})
		return err
	})
	// subscribe KEY fifo|ring|ends CAPACITY, where ends is a FIFO with ReportEnds
	subscribe = action("subscribe", func(s *stage, w words) (err error) {
		cfg := ipc.SubscriberConfig{Queue: ipc.FIFO(w.int(2)), ReportEnds: w[1] == "ends"}
		if w[1] == "ring" {
			cfg.Queue = ipc.Ring(w.int(2))
		}
		s.sub, err = s.session.DeclareSubscriber(w[0], cfg)
		return err
	})
	add    = action("add", func(s *stage, w words) error { return s.sub.Add(w[0]) })
	remove = action("remove", func(s *stage, w words) error { return s.sub.Remove(w[0]) })

	// say TEXT... gives the subscribers that the last reached.
	say = define("say", func(s *stage, w words) (reached any, err error) {
		for i := 0; i < len(w) && err == nil; i++ {
			reached, err = s.pub.Put(ctx, []byte(w[i]))
		}
		return reached, err
	})
	// put KEY TEXT
	put = define("put", func(s *stage, w words) (any, error) { return s.session.Put(ctx, w[0], []byte(w[1])) })
	// hear and take give a payload, or the cause of an end. Only hear waits.
	hear = define("hear", func(s *stage, _ words) (any, error) { return describe(s.sub.Recv(ctx)) })
	take = define("take", func(s *stage, _ words) (any, error) { return describe(s.sub.TryRecv()) })

	// send FROM TO SIZE gives the sum of the subscribers reached.
	send = define("send", func(s *stage, w words) (any, error) {
		return ipctest.Send(ctx, s.pub, w.int(0), w.int(1), ipctest.Always(w.int(2)))
	})
	// consume FROM TO SIZE
	consume = action("consume", func(s *stage, w words) error {
		return ipctest.Consume(ctx, s.sub, w.int(0), w.int(1), ipctest.Always(w.int(2)))
	})

	// counts gives received, missed, waiting and publishers.
	counts = define("counts", func(s *stage, _ words) (any, error) {
		stats := s.sub.Stats()
		return fmt.Sprint(stats.Received, stats.Missed, stats.Waiting, stats.Publishers), nil
	})
	subscribers = define("subscribers", func(s *stage, _ words) (any, error) { return s.pub.Stats().Subscribers, nil })
	// usage gives descriptors and mappings.
	usage = define("usage", func(*stage, words) (any, error) {
		now := testkit.Count()
		return fmt.Sprint(now.Descriptors, now.Mappings), nil
	})
)

func describe(sample ipc.Sample, err error) (any, error) {
	if end, isEnd := errors.AsType[*ipc.EndError](err); isEnd {
		return end.Cause, nil
	} else if err != nil {
		return nil, err
	}
	defer sample.Release()
	return string(sample.Payload()), nil
}
