package bridge

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

func TestSubscriptionsAreNarrow(t *testing.T) {
	for exprs, want := range map[string]string{
		"a/b":         "a.b",
		"a/*/c":       "%long a.*.c",
		"a/x$*":       "%long a.*",
		"a/**":        "%long a a.>",
		"a/**/b/c":    "%long a.*.>",
		"**":          ">",
		"a/b a/c a/b": "a.c a.b",
		"a/*/c */b/c": "%long *.*.c",
		"@v$*":        "@v$%2A",
	} {
		var paths []string
		for _, subject := range subjectsOf("p", strings.Fields(exprs)) {
			if path, ok := strings.CutPrefix(subject, "p."); ok {
				paths = append(paths, path)
			}
		}
		testkit.Equal(t, exprs, strings.Join(paths, " "), want)
	}
}

// deliveries publishes on a subject, and returns how many subscriptions to the filters get the message.
func deliveries(t *testing.T, client *nats.Conn, filters []string, subject string) int {
	arrived := make(chan *nats.Msg, len(filters))
	for _, filter := range filters {
		sub := testkit.Must(client.ChanSubscribe(filter, arrived))
		defer func() { testkit.OK(t, sub.Unsubscribe()) }()
	}
	testkit.OK(t, client.Publish(subject, nil))
	testkit.OK(t, client.FlushTimeout(testkit.Timeout))
	return len(arrived)
}

// pedantic has the server, and not the client, check subjects. The server hangs up after an illegal one.
func pedantic(o *nats.Options) error {
	o.Pedantic = true
	o.SkipSubjectValidation = true
	return nil
}

func TestPedanticServerRefusesIllegalSubjects(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t, natstest.Options{})
	for _, subject := range []string{"p.*", "p.>", "p..a"} {
		client := s.Client(pedantic)
		testkit.OK(t, client.Publish(subject, nil))
		testkit.Is(t, client.FlushTimeout(testkit.Timeout), nats.ErrConnectionClosed)
	}
}

// The server's own matching is the judge.
func TestEachWantedKeyMeetsOneSubscription(t *testing.T) {
	t.Parallel()
	client := natstest.Start(t, natstest.Options{}).Client(pedantic)
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(chunks ...string) string {
		drawn := make([]string, 1+random.IntN(4))
		for i := range drawn {
			drawn[i] = chunks[random.IntN(len(chunks))]
		}
		return strings.Join(drawn, "/")
	}
	long := strings.Repeat(".", 500) // two of them make a key too long for a subject
	matches := 0
	for range 1500 {
		exprs := make([]string, 1+random.IntN(3))
		for i := range exprs {
			exprs[i] = testkit.Must(keyexpr.Canonize(draw("a", "b.", "@v", long, "*", "**", "a$*")))
		}
		key := draw("a", "b.", "@v", long)
		wanted := slices.ContainsFunc(exprs, func(expr string) bool { return keyexpr.Intersects(expr, key) })
		subjects := subjectsOf("p", exprs)
		met := deliveries(t, client, subjects, "p."+pathOf(key))
		if met > 1 || wanted && met == 0 {
			t.Fatalf("%.80q meets %d of %.80q, for %.80q", key, met, subjects, exprs)
		}
		matches += met
	}
	testkit.Equal(t, "enough keys matched", matches > 300, true)
}

func FuzzSubject(f *testing.F) {
	for _, seed := range []string{"a/b", "a.b", "%41", "%long", "a%2Fb", "@$*/>", "\t\ufffd", strings.Repeat(" ", 700)} {
		f.Add(seed)
	}
	client := natstest.Start(f, natstest.Options{}).Client(pedantic)
	f.Fuzz(func(t *testing.T, text string) {
		if key, err := keyOf(text, ""); err == nil {
			testkit.Equal(t, "path", pathOf(key), text)
		}
		if keyexpr.ValidateKey(text) != nil {
			return
		}
		path := pathOf(text)
		if strings.ContainsAny(path, " \t\r\n\f\x00") || len(path) > maxPath {
			t.Fatalf("%q is not a legal subject", path)
		}
		testkit.Equal(t, "deliveries", deliveries(t, client, []string{"p.>"}, "p."+path), 1)
		testkit.Equal(t, "key", testkit.Must(keyOf(path, escape(text, ""))), text)
	})
}
