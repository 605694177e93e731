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

// state is what a process has: a session, and at most one handle of each kind.
type state struct {
	dir, name          string
	session            *ipc.Session
	pub                *ipc.Publisher
	sub                *ipc.Subscriber
	held               []ipc.Sample
	restoreDescriptors func()
}

// words are a command's arguments.
type words []string

func (w words) int(i int) int { return testkit.Must(strconv.Atoi(w[i])) }

// command is what a process can be told to do. Its result is printed for the test.
type command func(s *state, w words) (any, error)

var commands = map[string]command{}

// define adds a command, and returns the name by which a test gives it.
func define(name string, c command) string {
	commands[name] = c
	return name
}

// action is [define] for a command without a result.
func action(name string, run func(s *state, w words) error) string {
	return define(name, func(s *state, w words) (any, error) { return "", run(s, w) })
}

// errorKinds are the errors that keep their identity on the way to the test.
var errorKinds = []error{ipc.ErrLimit, ipc.ErrIncompatible, ipc.ErrEmpty, fs.ErrPermission}

// serveCommands carries out one command a line. After "begin" the command runs in the
// background, and "finish" gives its answer.
func serveCommands(p *testkit.Parent) error {
	s := &state{dir: p.Args[0], name: p.Args[1]}
	background := make(chan string, 1)
	for {
		w := words(strings.Fields(p.ReadLine()))
		switch w[0] {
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

func (s *state) answer(w words) string {
	result, err := commands[w[0]](s, w[1:])
	if err == nil {
		return fmt.Sprint("ok ", result)
	}
	kind := slices.IndexFunc(errorKinds, func(kind error) bool { return errors.Is(err, kind) })
	return fmt.Sprintf("failed %d %s", kind, strings.ReplaceAll(err.Error(), "\n", "; "))
}

var ctx = context.Background()

var (
	open = action("open", func(s *state, _ words) (err error) {
		s.session, err = ipc.Open(ipc.Config{Dir: s.dir, Name: s.name})
		return err
	})
	closeSession    = action("closeSession", func(s *state, _ words) error { return s.session.Close() })
	closePublisher  = action("closePublisher", func(s *state, _ words) error { return s.pub.Close() })
	closeSubscriber = action("closeSubscriber", func(s *state, _ words) error { return s.sub.Close() })

	// declarePublisher KEY
	declarePublisher = action("declarePublisher", func(s *state, w words) (err error) {
		s.pub, err = s.session.DeclarePublisher(w[0], ipc.PublisherConfig{})
		return err
	})
	// declareSubscriber KEY fifo|ring|ends CAPACITY, where ends is a FIFO with ReportEnds
	declareSubscriber = action("declareSubscriber", func(s *state, w words) (err error) {
		cfg := ipc.SubscriberConfig{Queue: ipc.FIFO(w.int(2)), ReportEnds: w[1] == "ends"}
		if w[1] == "ring" {
			cfg.Queue = ipc.Ring(w.int(2))
		}
		s.sub, err = s.session.DeclareSubscriber(w[0], cfg)
		return err
	})
	add    = action("add", func(s *state, w words) error { return s.sub.Add(w[0]) })
	remove = action("remove", func(s *state, w words) error { return s.sub.Remove(w[0]) })

	// putTexts TEXT... returns the subscribers that the last reached.
	putTexts = define("putTexts", func(s *state, w words) (reached any, err error) {
		for i := 0; i < len(w) && err == nil; i++ {
			reached, err = s.pub.Put(ctx, []byte(w[i]))
		}
		return reached, err
	})
	// sessionPut KEY TEXT
	sessionPut = define("sessionPut", func(s *state, w words) (any, error) { return s.session.Put(ctx, w[0], []byte(w[1])) })
	// recv and tryRecv return a payload, or the cause of an end.
	recv    = define("recv", func(s *state, _ words) (any, error) { return describe(s.sub.Recv(ctx)) })
	tryRecv = define("tryRecv", func(s *state, _ words) (any, error) { return describe(s.sub.TryRecv()) })

	// send FROM TO SIZE returns the sum of the subscribers reached.
	send = define("send", func(s *state, w words) (any, error) {
		return ipctest.Send(ctx, s.pub, w.int(0), w.int(1), ipctest.Always(w.int(2)))
	})
	// consume FROM TO SIZE
	consume = action("consume", func(s *state, w words) error {
		return ipctest.Consume(ctx, s.sub, w.int(0), w.int(1), ipctest.Always(w.int(2)))
	})

	// counts returns received, missed, waiting and publishers.
	counts = define("counts", func(s *state, _ words) (any, error) {
		stats := s.sub.Stats()
		return fmt.Sprint(stats.Received, stats.Missed, stats.Waiting, stats.Publishers), nil
	})
	subscribers = define("subscribers", func(s *state, _ words) (any, error) { return s.pub.Stats().Subscribers, nil })
	// usage returns descriptors and mappings.
	usage = define("usage", func(*state, words) (any, error) {
		now := testkit.Count()
		return fmt.Sprint(now.Descriptors, now.Mappings), nil
	})
)

// describe returns a sample's payload and releases it, or returns the cause of an end.
func describe(sample ipc.Sample, err error) (any, error) {
	if end, isEnd := errors.AsType[*ipc.EndError](err); isEnd {
		return end.Cause, nil
	}
	if err != nil {
		return nil, err
	}
	defer sample.Release()
	return string(sample.Payload()), nil
}
