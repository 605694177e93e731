// Package natstest runs a real nats-server on loopback for a test.
package natstest

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// Server is a nats-server behind a relay, which keeps its port through a restart
// so that no other process can take it.
type Server struct {
	URL string // the relay's

	t       testing.TB
	options *server.Options
	current atomic.Pointer[server.Server]
	flowing sync.RWMutex
}

// Start runs a server on a random port until the test ends.
func Start(t testing.TB, options *server.Options) *Server {
	options.Host, options.Port, options.NoLog, options.NoSigs = "127.0.0.1", server.RANDOM_PORT, true, true
	options.AuthTimeout = testkit.Patience.Seconds()
	if options.JetStream {
		options.StoreDir = t.TempDir()
	}
	relay := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	s := &Server{URL: "nats://" + relay.Addr().String(), t: t, options: options}
	s.Restart()
	t.Cleanup(func() {
		_ = relay.Close()
		s.Stop()
	})
	go func() {
		for client, err := relay.Accept(); err == nil; client, err = relay.Accept() {
			go s.relay(client)
		}
	}()
	return s
}

// Stop shuts the server down.
func (s *Server) Stop() {
	if old := s.current.Swap(nil); old != nil {
		old.Shutdown()
		old.WaitForShutdown()
	}
}

// Restart starts a new server on the same store.
func (s *Server) Restart() {
	s.Stop()
	next := testkit.Must(server.NewServer(s.options.Clone()))
	next.Start()
	if !next.ReadyForConnections(testkit.Patience) {
		s.t.Fatal("nats-server did not start")
	}
	s.current.Store(next)
}

// RestartEmpty starts a new server on a new store.
func (s *Server) RestartEmpty() {
	s.options.StoreDir = s.t.TempDir()
	s.t.Cleanup(s.Stop) // before that directory is removed
	s.Restart()
}

// Stall stops the relay from passing on what clients send, until resume is called.
func (s *Server) Stall() (resume func()) {
	s.flowing.Lock()
	return sync.OnceFunc(s.flowing.Unlock)
}

// DirectURL goes round the relay, and holds until the server stops.
func (s *Server) DirectURL() string { return s.current.Load().ClientURL() }

// Client returns a plain client of the running server.
func (s *Server) Client(options ...nats.Option) *nats.Conn {
	conn := testkit.Must(nats.Connect(s.DirectURL(), append(options, nats.NoReconnect(), nats.Timeout(testkit.Patience))...))
	s.t.Cleanup(conn.Close)
	return conn
}

func (s *Server) relay(client net.Conn) {
	defer func() { _ = client.Close() }()
	current := s.current.Load()
	if current == nil {
		return
	}
	address, listening := current.Addr().(*net.TCPAddr)
	if !listening {
		return
	}
	upstream, err := net.DialTCP("tcp", nil, address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(stallable{upstream, s}, client)
		_ = upstream.Close()
	}()
	_, _ = io.Copy(client, upstream)
}

type stallable struct {
	to io.Writer
	*Server
}

func (w stallable) Write(p []byte) (int, error) {
	w.flowing.RLock()
	defer w.flowing.RUnlock()
	return w.to.Write(p)
}
