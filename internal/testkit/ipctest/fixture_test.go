package ipctest_test

import (
	"context"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

var greeter = testkit.Role("greeter", func(p *testkit.Parent) error {
	session := ipctest.Join(p)
	testkit.Must(session.Put(context.Background(), "greeting", []byte(p.Args[1])))
	return session.Close()
})

// The leak check of New is what shows that the loan and the sample were given back.
func TestFixtureSharesItsDomainAndCleansUp(t *testing.T) {
	f := ipctest.New(t)
	sub := f.Subscriber("greeting", ipctest.FIFO(1))
	f.Start(greeter, "hello").Finish()
	testkit.Equal(t, "payload", string(f.Recv(sub).Payload()), "hello")
	f.Loan(f.Publisher("greeting", ipc.PublisherConfig{}), 1)
}

func TestFixtureCapturesLogs(t *testing.T) {
	f := ipctest.New(t)
	var own testkit.Log
	f.Open().Logger().Warn("first")
	f.OpenWith(ipc.Config{Logger: own.Logger()}).Logger().Warn("second")
	f.Log.Await(t, "first")
	own.Await(t, "second")
	testkit.Equal(t, "lines in the wrong log", f.Log.Count("second")+own.Count("first"), 0)
}
