package shm_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testproc"
	"github.com/samepage-ipc/samepage/shm"
)

// FuzzSegmentHeader checks that only the header as its creator wrote it is accepted.
func FuzzSegmentHeader(f *testing.F) {
	format := shm.Format{Name: "fuzz", Version: 3}
	segment := testproc.Must(shm.New(format, 100, shm.ReadWrite))
	f.Cleanup(func() { testproc.OK(f, segment.Close()) })
	good := make([]byte, 64)
	testproc.Must(segment.File().ReadAt(good, 0))
	f.Add(good)
	for _, field := range []int{0, 8, 16, 20, 63} {
		bad := bytes.Clone(good)
		bad[field]++
		f.Add(bad)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		header := make([]byte, len(good))
		copy(header, input)
		testproc.Must(segment.File().WriteAt(header, 0))
		attached, err := shm.Attach(segment.File(), format, shm.ReadOnly)
		testproc.Equal(t, "accepted", err == nil, bytes.Equal(header, good))
		if err == nil {
			testproc.OK(t, attached.Close())
		} else if !errors.Is(err, shm.ErrVersion) {
			testproc.Is(t, err, shm.ErrFormat)
		}
	})
}
