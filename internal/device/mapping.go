package device

import (
	"context"
	"io"
	"os"
	"sync"
	"time"
)

// View is a mapping of a pool's memory that can be extended.
type View interface {
	Grow(needed, wanted int) error
	Bytes() []byte
	Close()
}

// Mapping is one process's mapping of a publisher's pool, with the descriptors that came beside it.
type Mapping struct {
	files []*os.File

	viewMu    sync.Mutex
	view      View // nobody else's, so that its address never changes
	poolBytes int

	mu      sync.Mutex
	state   io.Closer
	retired bool
}

// NewMapping returns a mapping of the first poolBytes of a pool. It takes over the view and the files.
func NewMapping(view View, poolBytes int, files []*os.File) *Mapping {
	return &Mapping{view: view, poolBytes: poolBytes, files: files}
}

// Pool returns the slots of a fixed pool, and nothing of any other. A subscriber's are
// read-only, and are nil for as long as they cannot be mapped.
func (m *Mapping) Pool() []byte {
	m.viewMu.Lock()
	defer m.viewMu.Unlock()
	if m.view == nil {
		return nil
	}
	if err := m.view.Grow(m.poolBytes, 0); err != nil {
		return nil
	}
	return m.view.Bytes()[:m.poolBytes:m.poolBytes]
}

// Files returns a subscriber's copies of the publisher's [Options.Files]. The mapping closes them.
func (m *Mapping) Files() []*os.File { return m.files }

// State returns the layer's state for this pool, which the first successful call of open creates.
// Once the link or the publisher has closed and its last sample or loan has ended, the state is
// closed on a goroutine of its own. The pool and files last until that returns. From then on the
// error is [os.ErrClosed].
func (m *Mapping) State(open func(*Mapping) (io.Closer, error)) (io.Closer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.retired {
		return nil, os.ErrClosed
	}
	if m.state == nil {
		state, err := open(m)
		if err != nil {
			return nil, err
		}
		m.state = state
	}
	return m.state, nil
}

// SyncTimeout bounds a closing publisher's wait for its device, which may in turn be
// waiting for a process that is paused.
const SyncTimeout = 5 * time.Second

// Sync waits until the device has finished writing, if the state has a Sync method for that.
func (m *Mapping) Sync(ctx context.Context) error {
	m.mu.Lock()
	writer, writes := m.state.(interface{ Sync(context.Context) error })
	m.mu.Unlock()
	if !writes {
		return nil
	}
	return writer.Sync(ctx)
}

// Retire closes the state, the files and then the view, the first time that it is called.
// It never waits for the state, which may wait for a GPU.
func (m *Mapping) Retire() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.retired {
		return
	}
	m.retired = true
	if m.state == nil {
		m.close()
		return
	}
	go func() {
		_ = m.state.Close() // nobody is left to tell
		m.close()
	}()
}

func (m *Mapping) close() {
	for _, file := range m.files {
		_ = file.Close()
	}
	m.viewMu.Lock()
	defer m.viewMu.Unlock()
	m.view.Close()
	m.view = nil
}
