package shm_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/shm"
)

func TestBadRequestsAreRefused(t *testing.T) {
	testkit.NoLeaks(t)
	dir := t.TempDir()
	refuse := func(format shm.Format, size int) {
		t.Helper()
		testkit.Is(t, errOf(shm.New(format, size, shm.ReadOnly)), shm.ErrInvalid)
		testkit.Is(t, errOf(shm.Create(filepath.Join(dir, "segment"), format, size, 0o600)), shm.ErrInvalid)
	}
	for _, size := range []int{0, -1, math.MinInt, shm.MaxSize + 1, math.MaxInt} {
		refuse(format, size)
	}
	refuse(shm.Format{Name: strings.Repeat("n", 45)}, 1)
	refuse(shm.Format{Name: "padded\x00"}, 1)
	testkit.Equal(t, "files", len(testkit.Must(os.ReadDir(dir))), 0)
}

func TestFormatAndVersionMustMatch(t *testing.T) {
	testkit.NoLeaks(t)
	longest := shm.Format{Name: strings.Repeat("n", 44), Version: 3}
	path := filepath.Join(t.TempDir(), "segment")
	named := closing(t, testkit.Must(shm.Create(path, longest, 10, 0o600)))
	anonymous := closing(t, testkit.Must(shm.New(longest, 10, shm.ReadOnly)))
	for _, open := range []func(shm.Format) (*shm.Segment, error){
		func(f shm.Format) (*shm.Segment, error) { return shm.Open(path, f, shm.ReadOnly) },
		func(f shm.Format) (*shm.Segment, error) { return shm.OpenFile(named.File(), f, shm.ReadOnly) },
		func(f shm.Format) (*shm.Segment, error) { return shm.Attach(anonymous.File(), f, shm.ReadOnly) },
	} {
		testkit.Equal(t, "size", len(closing(t, testkit.Must(open(longest))).Bytes()), 10)
		testkit.Is(t, errOf(open(shm.Format{Name: longest.Name[:43], Version: 3})), shm.ErrFormat)
		err := errOf(open(shm.Format{Name: longest.Name, Version: 4}))
		testkit.Is(t, err, shm.ErrVersion)
		if text := err.Error(); !strings.Contains(text, "version 3") || !strings.Contains(text, "version 4") {
			t.Errorf("%q does not name both versions", text)
		}
	}
	// A named segment could shrink under its users.
	testkit.Is(t, errOf(shm.Attach(named.File(), longest, shm.ReadOnly)), shm.ErrFormat)
}

func TestOtherFilesAreNotSegments(t *testing.T) {
	resized := func(size int64) func(string) error {
		return func(path string) error {
			testkit.Check(testkit.Must(shm.Create(path, format, 8192, 0o600)).Close())
			return os.Truncate(path, size)
		}
	}
	for name, create := range map[string]func(path string) error{
		"empty":       resized(0),
		"header only": resized(4096),
		"shrunk":      resized(8192),
		"grown":       resized(1 << 20),
		"zeros":       func(path string) error { return os.WriteFile(path, make([]byte, 8192), 0o600) },
		"directory":   func(path string) error { return os.Mkdir(path, 0o700) },
		"pipe":        func(path string) error { return unix.Mkfifo(path, 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			testkit.NoLeaks(t)
			path := filepath.Join(t.TempDir(), "file")
			testkit.OK(t, create(path))
			testkit.Is(t, errOf(shm.Open(path, format, shm.ReadOnly)), shm.ErrFormat)
		})
	}
}
