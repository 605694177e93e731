// Package annex ties what a layer builds around a pool, such as a mapping of GPU
// memory, to the life of that pool in one process.
package annex

import (
	"context"
	"io"
	"os"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
)

// MaxFiles is the most descriptors that a publisher can send beside its pool.
const MaxFiles = 4

// Annex is one mapping of a publisher's pool, and the descriptors that came with it.
type Annex struct {
	files []*os.File

	viewMu    sync.Mutex
	view      *mapping.View // its own, so that its address never changes
	poolBytes int

	mu      sync.Mutex
	tenant  io.Closer
	retired bool
}

// New returns an annex that owns the files, for the first bytes of a pool.
func New(pool *mapping.View, bytes int, files []*os.File) *Annex {
	return &Annex{view: pool.Clone(), poolBytes: bytes, files: files}
}

// Pool returns the slots of a fixed pool, and nothing of any other. A subscriber's are
// read-only, and are nil for as long as they cannot be mapped.
func (a *Annex) Pool() []byte {
	a.viewMu.Lock()
	defer a.viewMu.Unlock()
	if a.view == nil || a.view.Grow(a.poolBytes, 0) != nil {
		return nil
	}
	return a.view.Bytes()[:a.poolBytes:a.poolBytes]
}

// Files returns a subscriber's copies of the publisher's Files. The annex closes them.
func (a *Annex) Files() []*os.File { return a.files }

// Tenant returns what the first successful call of open returned. Once the link
// or the publisher has closed and its last sample or loan has ended, the tenant is
// closed on a goroutine of its own. The pool and files last until that returns.
// From then on the error is [os.ErrClosed].
func (a *Annex) Tenant(open func(*Annex) (io.Closer, error)) (io.Closer, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.retired {
		return nil, os.ErrClosed
	}
	if a.tenant == nil {
		tenant, err := open(a)
		if err != nil {
			return nil, err
		}
		a.tenant = tenant
	}
	return a.tenant, nil
}

// SyncTimeout bounds a closing publisher's wait for its device, which may in turn be
// waiting for a process that is paused.
const SyncTimeout = 5 * time.Second

// Sync waits until the tenant's device has finished writing, if it has a method for that.
func Sync(ctx context.Context, a *Annex) error {
	a.mu.Lock()
	writer, writes := a.tenant.(interface{ Sync(context.Context) error })
	a.mu.Unlock()
	if !writes {
		return nil
	}
	return writer.Sync(ctx)
}

// Retire closes the tenant, the files and then its view of the pool, the first time
// that it is called. It never waits for the tenant, which may wait for a GPU.
func Retire(a *Annex) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.retired {
		return
	}
	a.retired = true
	if a.tenant == nil {
		a.close()
		return
	}
	go func() {
		_ = a.tenant.Close() // nobody is left to tell
		a.close()
	}()
}

func (a *Annex) close() {
	for _, file := range a.files {
		_ = file.Close()
	}
	a.viewMu.Lock()
	defer a.viewMu.Unlock()
	a.view.Close()
	a.view = nil
}
