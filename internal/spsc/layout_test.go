package spsc_test

import (
	"math"
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/spsc"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ring"
)

func TestInitRefusesBadInput(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		mem := testkit.Share(t, k.size(4)+1).Bytes
		for _, capacity := range []int{0, -1, math.MinInt, spsc.MaxCapacity + 1, math.MaxInt} {
			testkit.Equal(t, "size", k.size(capacity), 0)
			testkit.Is(t, k.init(mem, capacity), spsc.ErrInvalid)
		}
		for _, bad := range [][]byte{nil, mem[:k.size(4)-1], mem[1:]} {
			testkit.Is(t, k.init(bad, 4), spsc.ErrInvalid)
		}
		testkit.OK(t, k.init(mem, 4))
		testkit.Is(t, k.init(mem, 4), spsc.ErrInvalid)
	})
}

func TestAttachRefusesOtherMemory(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		good := k.create(t, 4).Bytes
		refuse := func(mem []byte, want error) {
			t.Helper()
			testkit.Is(t, errOf(k.producer(mem, nil)), want)
			testkit.Is(t, errOf(k.consumer(mem)), want)
		}
		refuse(nil, spsc.ErrInvalid)
		refuse(good[1:], spsc.ErrInvalid)
		refuse(good[:len(good)-1], spsc.ErrFormat)
		refuse(make([]byte, len(good)), spsc.ErrFormat)
		for offset := range 16 { // magic, version, capacity and slot size
			damaged := slices.Clone(good)
			damaged[offset] ^= 0x80
			refuse(damaged, spsc.ErrFormat)
		}
		for _, other := range kinds {
			if other.name != k.name {
				refuse(other.create(t, 200).Bytes, spsc.ErrFormat)
			}
		}
	})
}

func TestEntryTypeIsChecked(t *testing.T) {
	mem := testkit.Share(t, 1<<16).Bytes
	testkit.Is(t, ring.Init[string](mem, 1), ring.ErrInvalid)
	testkit.Is(t, fifo.Init[struct{ p *int }](mem, 1), fifo.ErrInvalid)
	testkit.OK(t, fifo.Init[uint64](mem, 1))
	testkit.Is(t, errOf(fifo.NewConsumer[*int](mem)), fifo.ErrInvalid)
	testkit.Is(t, errOf(fifo.NewConsumer[[2]uint64](mem)), fifo.ErrFormat)
}
