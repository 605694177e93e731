package mq_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
	"github.com/samepage-ipc/samepage/ipc/mq"
)

// psmqCases holds verdicts from psmq's own tests. It lies beside the repository.
const psmqCases = "../../../shared/cases/psmq-topics.json"

type matchCase struct {
	Pattern, Topic string
	Want           bool
}

func checkMatches(t *testing.T, cases []matchCase) {
	f := ipctest.New(t)
	sender, receiver := openClient(f, mq.Config{}), openClient(f, mq.Config{})
	for _, c := range cases {
		testkit.OK(t, receiver.Subscribe(c.Pattern))
		testkit.Must(sender.Publish(t.Context(), c.Topic, nil, 0))
		if m, err := receiver.TryReceive(); (err == nil) != c.Want || c.Want && m.Topic != c.Topic {
			t.Errorf("%q on %q: got %q, %v; want a match: %v", c.Topic, c.Pattern, m.Topic, err, c.Want)
		}
		testkit.OK(t, receiver.Unsubscribe(c.Pattern))
	}
}

func TestPsmqCases(t *testing.T) {
	data, err := os.ReadFile(psmqCases)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s is absent", psmqCases)
	}
	testkit.OK(t, err)
	var cases struct {
		Matches  []matchCase
		Patterns []string `json:"invalid_patterns"`
		Topics   []string `json:"invalid_topics"`
	}
	testkit.OK(t, json.Unmarshal(data, &cases))
	testkit.Equal(t, "an empty list", min(len(cases.Matches), len(cases.Patterns), len(cases.Topics)) == 0, false)
	checkMatches(t, cases.Matches)
	c := openClient(ipctest.New(t), mq.Config{})
	for _, pattern := range cases.Patterns {
		testkit.Is(t, c.Subscribe(pattern), ipc.ErrInvalidKey)
	}
	for _, topic := range cases.Topics {
		_, err := c.Publish(t.Context(), topic, nil, 0)
		testkit.Is(t, err, syscall.EBADMSG)
	}
}

func TestOnlyWholeLevelsAndAFinalStarAreWildcards(t *testing.T) {
	checkMatches(t, []matchCase{
		{"/a/+", "/a/b", true}, {"/a/+", "/a", false}, {"/a/+", "/a/b/c", false},
		{"/a/*", "/a/b", true}, {"/a/*", "/a/b/c", true}, {"/a/*", "/a", false},
		{"/a/*/c", "/a/*/c", true}, {"/a/*/c", "/a/b/c", false},
		{"/*/*", "/*/b/c", true}, {"/*/*", "/a/b", false},
		{"/a+", "/a+", true}, {"/a+", "/ab", false},
		{"/a*", "/a*", true}, {"/a*", "/ab", false},
		{"/**", "/**", true}, {"/**", "/a", false}, {"/a$*", "/ab", false},
		{"/+", "/@admin", true}, {"/*", "/a/@b/c", true}, {"/+", "/\xff#?", true},
		{"/$", "/~24", false}, {"/~24", "/$", false},
	})
}

func TestKeySpelling(t *testing.T) {
	for topic, want := range map[string]string{
		"/can/engine/rpm": "can/engine/rpm", "/+/a/*": "*/a/*/**", "/*/a": "~2A/a",
		"/@a@/$#?": "~40a@/~24~23~3F", "/é\xe9\uFFFD": "é~E9\uFFFD", "/~a/~24/~41": "~a/~7E24/~41",
	} {
		testkit.Equal(t, topic, testkit.Must(mq.Key(topic)), want)
	}
}

func TestAnyLevelRoundTrips(t *testing.T) {
	pieces := []string{"~", "~", "2", "4", "7E", "2A", "C3", "F", "0", "@", "$", "*", "+", "é", "\xc3", "\uFFFD"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		level := ""
		for range 1 + random.IntN(6) {
			if b := byte(random.IntN(256)); random.IntN(4) == 0 && b != 0 && b != '/' {
				level += string([]byte{b})
			} else {
				level += pieces[random.IntN(len(pieces))]
			}
		}
		if level == "+" {
			continue
		}
		topic := "/" + level + "/x"
		key := testkit.Must(mq.Key(topic))
		if err := keyexpr.ValidateKey(key); err != nil || mq.Topic(key) != topic || !keyexpr.Includes("*/x", key) {
			t.Fatalf("%q has the key %q (%v), which gives %q", topic, key, err, mq.Topic(key))
		}
	}
}

func TestKeyLengthCountsEscapes(t *testing.T) {
	testkit.Must(mq.Key("/" + strings.Repeat("a", keyexpr.MaxLen)))
	for _, level := range []string{strings.Repeat("a", keyexpr.MaxLen+1), strings.Repeat("$", keyexpr.MaxLen/3+1)} {
		_, err := mq.Key("/" + level)
		testkit.Is(t, err, syscall.ENOBUFS)
	}
}

func TestPlainKeysArriveAsTheyAreSpelled(t *testing.T) {
	f := ipctest.New(t)
	session := f.Open()
	all := openClient(f, mq.Config{}, "/*")
	for _, key := range []string{"a/b", "~", "a~2", "~zz", "~41", "~2F", "~00", "~2a", "a~40", "~C3~A9", "~7E", "a/+"} {
		testkit.Must(session.Put(t.Context(), key, []byte("m")))
		expectOnly(t, all, "/"+key+" m 0")
	}
	testkit.Must(session.Delete(t.Context(), "gone"))
	expectOnly(t, all, "/gone  0")

	exact := openClient(f, mq.Config{}, "/home/~ann")
	testkit.Must(session.Put(t.Context(), "home/~ann", []byte("m")))
	expectOnly(t, exact, "/home/~ann m 0")
}

func TestPlainSubscriberHearsATopic(t *testing.T) {
	f := ipctest.New(t)
	sub := testkit.Must(f.Open().DeclareSubscriber(testkit.Must(mq.Key("/$/+")), ipc.SubscriberConfig{}))
	publish(t, openClient(f, mq.Config{}), "/$/b", "m", 3, 1)
	sample := testkit.Must(sub.TryRecv())
	defer sample.Release()
	message := mq.Message{Topic: mq.Topic(sample.Key()), Payload: sample.Payload(), Priority: sample.Priority()}
	testkit.Equal(t, "message", show(message), "/$/b m 3")
}
