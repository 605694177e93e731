package shm_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/shm"
)

// readerRole attaches a read-only segment, and tries what the parent asks.
func readerRole(p *testkit.Parent) error {
	file := p.File(0)
	mem := testkit.Must(shm.Attach(file, format, shm.ReadOnly)).Bytes()
	attempts := map[string]func() error{
		"attach":   func() error { return errOf(shm.Attach(file, format, shm.ReadWrite)) },
		"mprotect": func() error { return unix.Mprotect(mem, unix.PROT_READ|unix.PROT_WRITE) },
		"shrink":   func() error { return file.Truncate(0) },
		"grow":     func() error { return file.Truncate(1 << 20) },
		"pwrite": func() error {
			_, err := file.WriteAt([]byte("x"), 4096)
			return err
		},
		"punch": func() error {
			return unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 4096, 4096)
		},
	}
	for {
		switch command := p.ReadLine(); command {
		case "read":
			p.Send(string(mem[:5]))
		case "store":
			mem[0] = 'x'
			return nil
		default:
			p.Send(command, "refused:", errors.Is(attempts[command](), os.ErrPermission))
		}
	}
}

func startReader(t *testing.T) (*shm.Segment, *testkit.Child) {
	segment := closing(t, testkit.Must(shm.New(format, 8192, shm.ReadOnly)))
	copy(segment.Bytes(), "hello")
	return segment, testkit.StartWith(t, testkit.Options{Files: []*os.File{segment.File()}}, "reader")
}

func TestPeerCannotChangeASealedSegment(t *testing.T) {
	testkit.NoLeaks(t)
	segment, reader := startReader(t)
	for _, attempt := range []string{"attach", "mprotect", "shrink", "grow", "pwrite", "punch"} {
		reader.Send(attempt)
		reader.Expect(attempt, "refused: true")
	}
	reader.Send("store")
	if reader.Wait() == 0 || !strings.Contains(reader.Stderr(), "SIGSEGV") {
		t.Error("the peer's store did not fault")
	}
	testkit.Equal(t, "contents", string(segment.Bytes()[:5]), "hello")
}

func TestPeerSeesLaterWritesAndOutlivesTheOwner(t *testing.T) {
	segment, reader := startReader(t)
	reader.Send("read")
	reader.Expect("hello")
	copy(segment.Bytes(), "again")
	testkit.OK(t, segment.Close())
	reader.Send("read")
	reader.Expect("again")
}

func TestWritableSegmentKeepsItsSize(t *testing.T) {
	owner := closing(t, testkit.Must(shm.New(format, 100, shm.ReadWrite)))
	peer := closing(t, testkit.Must(shm.Attach(owner.File(), format, shm.ReadWrite)))
	peer.Bytes()[99] = 7
	testkit.Equal(t, "the peer's byte", owner.Bytes()[99], 7)
	testkit.Is(t, owner.File().Truncate(0), os.ErrPermission)
	testkit.Is(t, owner.File().Truncate(1<<20), os.ErrPermission)
}

func TestUnknownAccessGrantsNoWriting(t *testing.T) {
	owner := closing(t, testkit.Must(shm.New(format, 100, shm.ReadWrite+1)))
	testkit.Is(t, errOf(shm.Attach(owner.File(), format, shm.ReadWrite)), os.ErrPermission)
}

func TestBytesAreExactZeroedAndAligned(t *testing.T) {
	for _, size := range []int{1, 4095, 4096, 4097, 1 << 20} {
		mem := closing(t, testkit.Must(shm.New(format, size, shm.ReadOnly))).Bytes()
		testkit.Equal(t, "length and capacity", [2]int{len(mem), cap(mem)}, [2]int{size, size})
		testkit.Equal(t, "misalignment", uintptr(unsafe.Pointer(&mem[0]))%4096, 0)
		testkit.Equal(t, "zero bytes", strings.Count(string(mem), "\x00"), size)
	}
}

func allocated(t *testing.T, file *os.File) int64 {
	var stat unix.Stat_t
	testkit.OK(t, unix.Fstat(int(file.Fd()), &stat))
	return stat.Blocks * 512
}

func TestPagesAreAllocatedWhenTouched(t *testing.T) {
	testkit.SkipIfEmulated(t, "it ignores madvise")
	const size, part = 1 << 30, 8 << 20
	segment := closing(t, testkit.Must(shm.New(format, size, shm.ReadOnly)))
	if got := allocated(t, segment.File()); got >= part {
		t.Fatalf("a new segment occupies %d bytes", got)
	}
	testkit.OK(t, segment.Touch(0))
	testkit.OK(t, segment.Touch(part))
	if got := allocated(t, segment.File()); got < part || got >= 2*part {
		t.Errorf("the segment occupies %d bytes after touching %d", got, part)
	}
	testkit.Is(t, segment.Touch(-1), shm.ErrInvalid)
	testkit.Is(t, segment.Touch(size+1), shm.ErrInvalid)
}

func TestClosing(t *testing.T) {
	testkit.NoLeaks(t)
	segment := testkit.Must(shm.New(format, 10, shm.ReadOnly))
	segment.Bytes()[9] = 1
	testkit.OK(t, segment.CloseFile())
	testkit.Equal(t, "file", segment.File(), nil)
	testkit.Equal(t, "a byte after CloseFile", segment.Bytes()[9], 1)
	testkit.Is(t, errOf(shm.Attach(segment.File(), format, shm.ReadOnly)), shm.ErrInvalid)

	testkit.OK(t, segment.Close())
	testkit.OK(t, segment.Close())
	testkit.Equal(t, "bytes are nil", segment.Bytes() == nil, true)
	testkit.Is(t, segment.Touch(1), shm.ErrInvalid)
}
