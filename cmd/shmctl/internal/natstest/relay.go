package natstest

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// relay passes TCP connections on to whichever server is running.
type relay struct {
	listener net.Listener
	target   atomic.Pointer[process] // nil while no server runs
	stall    sync.RWMutex            // held for writing while clients' bytes must wait
}

// serve accepts clients until the listener is closed.
func (r *relay) serve() {
	for {
		client, err := r.listener.Accept()
		if err != nil {
			return
		}
		go r.forward(client)
	}
}

// forward copies bytes both ways until either side hangs up. It hangs up at once
// if no server runs.
func (r *relay) forward(client net.Conn) {
	defer func() { _ = client.Close() }()
	target := r.target.Load()
	if target == nil {
		return
	}
	server, err := net.Dial("tcp", target.address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(stallingWriter{server, &r.stall}, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// stallingWriter waits while its lock is held for writing.
type stallingWriter struct {
	to    io.Writer
	stall *sync.RWMutex
}

func (w stallingWriter) Write(p []byte) (int, error) {
	w.stall.RLock()
	defer w.stall.RUnlock()
	return w.to.Write(p)
}
