package shm_test

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/shm"
)

var format = shm.Format{Name: "test", Version: 3}

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{
		"reader":        readerRole,
		"named-writer":  namedWriterRole,
		"small-quota":   smallQuotaRole,
		"bell-returner": bellReturnerRole,
	})
}

func closing(t *testing.T, segment *shm.Segment) *shm.Segment {
	t.Cleanup(func() { testkit.OK(t, segment.Close()) })
	return segment
}

func errOf(_ *shm.Segment, err error) error { return err }
