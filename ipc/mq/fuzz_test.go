package mq_test

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
	"github.com/samepage-ipc/samepage/ipc/mq"
)

func FuzzTopic(f *testing.F) {
	for _, topic := range []string{"/a/b", "/+/b/*", "/*/a", "/a/$5", "/@a/~24", "/\xff/é", "/a//b", "/a\x00", "a/~2", ""} {
		f.Add(topic)
	}
	f.Fuzz(func(t *testing.T, topic string) {
		testkit.Equal(t, "the first byte of any key's topic", mq.Topic(topic)[0], '/')
		key, err := mq.Key(topic)
		if err != nil {
			return
		}
		testkit.OK(t, keyexpr.Validate(key))
		if keyexpr.IsConcrete(key) {
			testkit.Equal(t, "the topic of its key", mq.Topic(key), topic)
		}
	})
}
