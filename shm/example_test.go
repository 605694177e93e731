package shm_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/samepage-ipc/samepage/shm"
)

func Example() {
	format := shm.Format{Name: "greeting", Version: 1}
	owner, err := shm.New(format, 5, shm.ReadOnly)
	if err != nil {
		log.Fatal(err)
	}

	// Another process would get the descriptor from exec.Cmd.ExtraFiles or
	// over a Unix socket.
	peer, err := shm.Attach(owner.File(), format, shm.ReadOnly)
	if err != nil {
		log.Fatal(err)
	}
	copy(owner.Bytes(), "hello")
	fmt.Printf("%s\n", peer.Bytes())

	_, err = shm.Attach(owner.File(), format, shm.ReadWrite)
	fmt.Println(err)

	_, _ = peer.Close(), owner.Close()
	// Output:
	// hello
	// mmap greeting: operation not permitted
}

func ExampleCreate() {
	path := filepath.Join(os.TempDir(), fmt.Sprint("greeting-", os.Getpid()))
	format := shm.Format{Name: "greeting", Version: 1}
	owner, err := shm.Create(path, format, 5, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	copy(owner.Bytes(), "hello")
	_ = owner.Close() // the segment stays until it is removed

	peer, err := shm.Open(path, format, shm.ReadOnly)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", peer.Bytes())

	_, _ = peer.Close(), os.Remove(path)
	// Output: hello
}

func ExampleBell() {
	type mailbox struct {
		bell  shm.Bell
		value atomic.Uint64
	}
	segment, err := shm.New(shm.Format{Name: "mailbox"}, int(unsafe.Sizeof(mailbox{})), shm.ReadWrite)
	if err != nil {
		log.Fatal(err)
	}
	box := (*mailbox)(unsafe.Pointer(&segment.Bytes()[0]))

	rung := make(chan struct{})
	go func() { // or another process
		box.value.Store(42)
		box.bell.Ring()
		close(rung)
	}()

	var sleeper shm.Sleeper
	sleeper.Sleep(context.Background(), &box.bell, time.Time{}, func() bool { return box.value.Load() != 0 })
	fmt.Println(box.value.Load())

	<-rung
	_ = segment.Close()
	// Output: 42
}
