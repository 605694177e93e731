package mq_test

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/mq"
)

// expectErrno checks that err wraps want or, if want is 0, that it is nil.
func expectErrno(t *testing.T, what string, err error, want syscall.Errno) {
	t.Helper()
	if got, _ := errors.AsType[syscall.Errno](err); got != want || (err == nil) != (want == 0) {
		t.Errorf("%s: got %v (errno %d), want errno %d", what, err, got, want)
	}
}

func openAndClosed(t *testing.T) (open, closed *mq.Client) {
	f := ipctest.New(t)
	cfg := mq.Config{MaxMessage: 8}
	open, closed = openClient(f, cfg), openClient(f, cfg)
	testkit.OK(t, closed.Close())
	return open, closed
}

// Where a call has several faults, its errno is the one that psmq would give.
func TestPublishChecksInPsmqsOrder(t *testing.T) {
	open, closed := openAndClosed(t)
	for name, c := range map[string]struct {
		client         *mq.Client
		topic          string
		size, priority int
		want           syscall.Errno
	}{
		"nil client":            {nil, "a", 2 << 20, -1, syscall.EINVAL},
		"empty topic":           {closed, "", 99, -1, syscall.EINVAL},
		"size before slash":     {closed, "a", 7, -1, syscall.ENOBUFS},
		"slash before closed":   {closed, "a", 6, -1, syscall.EBADMSG},
		"empty level":           {closed, "/a//b", 0, 0, syscall.EBADMSG},
		"final slash":           {open, "/a/", 0, 0, syscall.EBADMSG},
		"only a slash":          {open, "/", 0, 0, syscall.EBADMSG},
		"NUL":                   {open, "/a\x00", 0, 0, syscall.EBADMSG},
		"plus":                  {closed, "/+/a", 0, 0, syscall.EBADMSG},
		"final star":            {open, "/a/*", 0, 0, syscall.EBADMSG},
		"closed, then priority": {closed, "/a", 0, -1, syscall.EBADF},
		"zero client":           {new(mq.Client), "/a", 1<<20 - 3, -1, syscall.EBADF},
		"zero client, size":     {new(mq.Client), "/a", 1<<20 - 2, 0, syscall.ENOBUFS},
		"zero client, slash":    {new(mq.Client), "a", 0, 0, syscall.EBADMSG},
		"low priority":          {open, "/a", 0, -1, syscall.EINVAL},
		"high priority":         {open, "/a", 0, 32768, syscall.EINVAL},
		"largest payload":       {open, "/a", 5, 32767, 0},
		"longest topic":         {open, "/$$$$$$", 0, 0, 0},
		"too long a topic":      {open, "/1234567", 0, 0, syscall.ENOBUFS},
	} {
		_, err := c.client.Publish(t.Context(), c.topic, make([]byte, c.size), c.priority)
		expectErrno(t, name, err, c.want)
	}
}

func TestSubscribeChecksInPsmqsOrder(t *testing.T) {
	open, closed := openAndClosed(t)
	long := strings.Repeat("/", 8)
	for name, c := range map[string]struct {
		client  *mq.Client
		pattern string
		want    syscall.Errno
	}{
		"nil client":          {nil, "a", syscall.EINVAL},
		"empty":               {closed, "", syscall.EINVAL},
		"slash before closed": {closed, "a" + long, syscall.EBADMSG},
		"closed before size":  {closed, long, syscall.EBADF},
		"zero client":         {new(mq.Client), "/a", syscall.EBADF},
		"size before grammar": {open, long, syscall.ENOBUFS},
	} {
		expectErrno(t, name, c.client.Subscribe(c.pattern), c.want)
		expectErrno(t, name, c.client.Unsubscribe(c.pattern), c.want)
	}
	expectErrno(t, "grammar", open.Subscribe("/a/"), syscall.EBADMSG)
	expectErrno(t, "unknown", open.Unsubscribe("/a"), syscall.ENOENT)
}

func TestUnusableClients(t *testing.T) {
	_, closed := openAndClosed(t)
	for c, want := range map[*mq.Client]syscall.Errno{nil: syscall.EINVAL, new(mq.Client): syscall.EBADF, closed: syscall.EBADF} {
		_, err := c.Receive(t.Context())
		expectErrno(t, "Receive", err, want)
		_, err = c.TryReceive()
		expectErrno(t, "TryReceive", err, want)
		testkit.Equal(t, "stats", c.Stats(), ipc.SubscriberStats{})
		if c == closed {
			want = 0
		}
		expectErrno(t, "Close", c.Close(), want)
	}
}

func TestOpenRefusesBadArguments(t *testing.T) {
	_, err := mq.Open(nil, mq.Config{})
	expectErrno(t, "nil session", err, syscall.EINVAL)
	session := ipctest.New(t).Open()
	for field, cfg := range map[string]mq.Config{"Depth": {Depth: -1}, "MaxMessage": {MaxMessage: -1}, "ReplyTimeout": {ReplyTimeout: -1}} {
		_, err := mq.Open(session, cfg)
		expectErrno(t, field, err, syscall.EINVAL)
		testkit.Mentions(t, err, field)
	}
	testkit.OK(t, session.Close())
	_, err = mq.Open(session, mq.Config{})
	expectErrno(t, "closed session", err, syscall.EBADF)
}

func TestEmptyQueueTimesOut(t *testing.T) {
	c := openClient(ipctest.New(t), mq.Config{})
	_, err := c.TryReceive()
	expectErrno(t, "poll", err, syscall.ETIMEDOUT)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err = c.Receive(ctx)
	expectErrno(t, "deadline", err, syscall.ETIMEDOUT)
	testkit.Is(t, err, context.DeadlineExceeded)
}
