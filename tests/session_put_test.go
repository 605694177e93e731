package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestSessionPutAndDelete(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	f.putIn(s, "cfg/a", "unheard", 0)
	sub := f.Subscriber("cfg/*", ipctest.FIFO(4))
	f.putIn(s, "other", "unheard", 0)
	testkit.Equal(t, "publishers before anything is sent to it", sub.Stats().Publishers, 0)

	f.putIn(s, "cfg/a", "1", 1, ipc.WithEncoding("text/plain;utf-8"))
	testkit.Equal(t, "reached", testkit.Must(s.Delete(f.Ctx, "cfg/a", ipc.WithAttachment([]byte("why")))), 1)
	testkit.Equal(t, "publishers", sub.Stats().Publishers, 1)
	testkit.OK(t, s.Close())

	describe := func(s ipc.Sample) string {
		return fmt.Sprintf("%d %v %s %q %q %q", s.Sequence(), s.Kind(), s.Key(), s.Payload(), s.Encoding(), s.Attachment())
	}
	put, deleted := f.Take(sub), f.Take(sub)
	testkit.Equal(t, "put", describe(put), `3 put cfg/a "1" "text/plain;utf-8" ""`)
	testkit.Equal(t, "delete", describe(deleted), `4 delete cfg/a "" "" "why"`)
	testkit.Equal(t, "source", put.Source(), deleted.Source())

	_, err := s.Put(f.Ctx, "cfg/a", nil)
	testkit.Is(t, err, ipc.ErrClosed)
	_, err = s.Delete(f.Ctx, "cfg/a")
	testkit.Is(t, err, ipc.ErrClosed)
}

func TestSessionPutRefusesBadArguments(t *testing.T) {
	f := newFixture(t)
	s := f.OpenWith(ipc.Config{PoolBytes: 4096})
	for _, key := range []string{"", "a/*", "**", "a/b$*", "/a", strings.Repeat("k", 4097)} {
		_, err := s.Put(f.Ctx, key, nil)
		testkit.Is(t, err, ipc.ErrInvalidKey)
		_, err = s.Delete(f.Ctx, key)
		testkit.Is(t, err, ipc.ErrInvalidKey)
	}
	_, err := s.Put(f.Ctx, "a", nil, ipc.WithKey("b"))
	testkit.Is(t, err, ipc.ErrInvalid)
	_, err = s.Put(f.Ctx, "a", make([]byte, 4097))
	testkit.Is(t, err, ipc.ErrTooLarge)
	f.putIn(s, "a", strings.Repeat("x", 4096), 0)
}

func TestSessionPutReachesAStoppedSubscriber(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	f.putIn(s, "k", "unheard", 0)
	sub := f.remoteSubscriber("k", "fifo", 2)
	sub.Stop()
	f.putIn(s, "k", "heard", 1)
	testkit.OK(t, s.Close())
	sub.Continue()
	sub.receive("heard", 0)
}
