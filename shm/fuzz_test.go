package shm_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/shm"
)

// FuzzSegmentHeader checks that only the header as its creator wrote it is accepted.
func FuzzSegmentHeader(f *testing.F) {
	format := shm.Format{Name: "fuzz", Version: 3}
	segment := testkit.Must(shm.New(format, 100, shm.ReadWrite))
	f.Cleanup(func() { testkit.OK(f, segment.Close()) })
	good := make([]byte, 64)
	testkit.Must(segment.File().ReadAt(good, 0))
	f.Add(good)
	for _, field := range []int{0, 8, 16, 20, 63} {
		bad := bytes.Clone(good)
		bad[field]++
		f.Add(bad)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		header := make([]byte, len(good))
		copy(header, input)
		testkit.Must(segment.File().WriteAt(header, 0))
		attached, err := shm.Attach(segment.File(), format, shm.ReadOnly)
		testkit.Equal(t, "accepted", err == nil, bytes.Equal(header, good))
		if err == nil {
			testkit.OK(t, attached.Close())
		} else if !errors.Is(err, shm.ErrVersion) {
			testkit.Is(t, err, shm.ErrFormat)
		}
	})
}
