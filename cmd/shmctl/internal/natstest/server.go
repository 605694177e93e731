package natstest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// Options configure a server. The zero value lets anyone in, and has no JetStream.
type Options struct {
	JetStream     bool
	MaxPayload    int    // 0 for the server's default
	Authorization string // the inside of the configuration's authorization block
	Config        string // any other lines of the configuration
}

// Server is a nats-server behind a relay. The relay keeps its port through a
// restart, so that no other process can take it.
type Server struct {
	URL string // the relay's

	t       testing.TB
	options Options
	dir     string // holds the configuration file and the store
	relay   relay
}

// Start runs a server on a random port until the test ends.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	s := &Server{
		URL:     "nats://" + listener.Addr().String(),
		t:       t,
		options: options,
		dir:     t.TempDir(),
		relay:   relay{listener: listener},
	}
	t.Cleanup(func() {
		_ = listener.Close()
		s.Stop()
	})
	s.Restart()
	go s.relay.serve()
	return s
}

// Stop shuts the server down, if it is running.
func (s *Server) Stop() {
	if running := s.relay.target.Swap(nil); running != nil {
		running.stop()
	}
}

// Restart starts a new server on the same store.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	file := filepath.Join(s.dir, "server.conf")
	testkit.OK(s.t, os.WriteFile(file, []byte(s.config()), 0o600))
	started, err := startProcess(file)
	testkit.OK(s.t, err)
	s.relay.target.Store(started)
}

// RestartEmpty starts a new server that has lost its store.
func (s *Server) RestartEmpty() {
	s.t.Helper()
	s.Stop()
	testkit.OK(s.t, os.RemoveAll(s.storeDir()))
	s.Restart()
}

// Stall stops the relay from passing on what clients send, until resume is called.
func (s *Server) Stall() (resume func()) {
	s.relay.stall.Lock()
	return sync.OnceFunc(s.relay.stall.Unlock)
}

// DirectURL returns a URL that bypasses the relay. It is valid until the server stops.
func (s *Server) DirectURL() string { return "nats://" + s.relay.target.Load().address }

// Pid returns the process ID of the running server.
func (s *Server) Pid() int { return s.relay.target.Load().cmd.Process.Pid }

// Client returns a plain client of the running server, which bypasses the relay.
func (s *Server) Client(options ...nats.Option) *nats.Conn {
	options = append(options, nats.NoReconnect(), nats.Timeout(testkit.Timeout))
	conn := testkit.Must(nats.Connect(s.DirectURL(), options...))
	s.t.Cleanup(conn.Close)
	return conn
}

func (s *Server) storeDir() string { return filepath.Join(s.dir, "store") }

// config returns the text of the configuration file.
func (s *Server) config() string {
	lines := []string{
		`host: "127.0.0.1"`,
		"port: -1",
		fmt.Sprintf("authorization {\ntimeout: %v\n%s\n}", testkit.Timeout.Seconds(), s.options.Authorization),
		s.options.Config,
	}
	if s.options.JetStream {
		lines = append(lines, fmt.Sprintf("jetstream { store_dir: %q }", s.storeDir()))
	}
	if s.options.MaxPayload > 0 {
		lines = append(lines, fmt.Sprint("max_payload: ", s.options.MaxPayload))
	}
	return strings.Join(lines, "\n") + "\n"
}
