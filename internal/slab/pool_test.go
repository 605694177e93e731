package slab_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

func offsetIn(mem []byte, loan slab.Loan) int {
	return int(uintptr(unsafe.Pointer(unsafe.SliceData(loan.Bytes()))) - uintptr(unsafe.Pointer(&mem[0])))
}

func wholePages(size int) int { return (size + slab.PageSize - 1) / slab.PageSize * slab.PageSize }

func errOf[T any](_ T, err error) error { return err }

func newPool(size int) *slab.Pool { return testkit.Must(slab.New(make([]byte, size))) }

func TestBadGeometryIsRefused(t *testing.T) {
	for _, size := range []int{0, 1, slab.PageSize - 1, slab.PageSize + 1} {
		testkit.Is(t, errOf(slab.New(make([]byte, size))), slab.ErrInvalid)
	}
	mem := make([]byte, slab.PageSize)
	for _, bad := range [][2]int{
		{0, 1}, {1, 0}, {-1, 1}, {1, -1}, {-1, -1}, {math.MaxInt, 1}, {1, math.MaxInt}, {1 << 32, 1 << 32}, {2, slab.MaxBytes},
	} {
		testkit.Equal(t, "size", slab.FixedSize(bad[0], bad[1]), 0)
		testkit.Is(t, errOf(slab.NewFixed(mem, bad[0], bad[1])), slab.ErrInvalid)
	}
	testkit.Is(t, errOf(slab.NewFixed(mem, 65, 64)), slab.ErrInvalid)
}

func TestBadSizesAreRefused(t *testing.T) {
	fixed := testkit.Must(slab.NewFixed(make([]byte, 8192), 4, 100))
	for p, largest := range map[*slab.Pool]int{newPool(8192): 8192, fixed: 100} {
		for size, want := range map[int]error{
			-1: slab.ErrInvalid, math.MinInt: slab.ErrInvalid, largest + 1: slab.ErrTooLarge, math.MaxInt: slab.ErrTooLarge,
		} {
			testkit.Is(t, errOf(p.Loan(size)), want)
			_, reused := p.LoanResident(size)
			testkit.Equal(t, "reused", reused, false)
		}
		testkit.Equal(t, "in use", p.InUse(), 0)
	}
}

func TestMisusePanicsWithTheCause(t *testing.T) {
	p := newPool(8192)
	stale := testkit.Must(p.Loan(10))
	freed := stale.Share()
	live := testkit.Must(p.Loan(10))
	freed.Release()
	for i, test := range []struct {
		misuse func()
		want   string
	}{
		{func() { stale.Bytes() }, "shared or discarded"},
		{func() { stale.Truncate(0) }, "shared or discarded"},
		{func() { slab.Loan{}.Bytes() }, "never made"},
		{func() { live.Truncate(11) }, "10 bytes to 11"},
		{func() { live.Truncate(-1) }, "10 bytes to -1"},
		{func() { live.Trim(4, 11) }, "10 bytes to [4:11]"},
		{func() { live.Trim(5, 4) }, "10 bytes to [5:4]"},
		{func() { live.Trim(-1, 4) }, "10 bytes to [-1:4]"},
		{func() { stale.Trim(0, 0) }, "shared or discarded"},
		{func() { freed.Retain() }, "after its last Release"},
		{func() { freed.Release() }, "after its last Release"},
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, test.want) {
					t.Errorf("misuse %d: got panic %q, want %q", i, got, test.want)
				}
			}()
			test.misuse()
		}()
	}
	live.Discard()
	testkit.Equal(t, "in use", p.InUse(), 0)
}

func TestEverySizeFillsThePool(t *testing.T) {
	const pages = 2
	p := newPool(pages * slab.PageSize)
	for size := range slab.PageSize + 1 {
		var loans []slab.Loan
		for loan, err := p.Loan(size); err == nil; loan, err = p.Loan(size) {
			loans = append(loans, loan)
		}
		aligned := max((size+slab.Align-1)/slab.Align, 1) * slab.Align
		testkit.Equal(t, fmt.Sprint("loans of ", size), len(loans), pages*(slab.PageSize/aligned))
		for _, loan := range loans {
			loan.Discard()
		}
	}
}

func TestMixedSizesCostAboutTheirSum(t *testing.T) {
	mem := testkit.Share(t, 1<<30).Bytes
	p, random := testkit.Must(slab.New(mem)), rand.New(rand.NewPCG(6, 6))
	var (
		loans            [500]slab.Loan
		sum, peak, reach int
	)
	for range 50000 {
		loan := &loans[random.IntN(len(loans))]
		if !loan.Stale() {
			sum -= len(loan.Bytes())
			loan.Discard()
		}
		size := 1 + random.IntN(64<<random.IntN(15))
		*loan = testkit.Must(p.Loan(size))
		sum += size
		peak, reach = max(peak, sum), max(reach, offsetIn(mem, *loan)+size)
	}
	if reach > peak*5/4 {
		t.Errorf("at most %d bytes at once spread over %d", peak, reach)
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	p := newPool(1 << 20)
	testkit.Equal(t, "allocations", testing.AllocsPerRun(100, func() {
		var buffers [6]slab.Buffer
		for i, size := range [...]int{0, 64, 1000, 2049, 4096, 100000} {
			loan := testkit.Must(p.Loan(size))
			loan.Truncate(size / 2)
			buffers[i] = loan.Share()
		}
		for _, i := range [...]int{4, 0, 2, 5, 1, 3} {
			buffers[i].Release()
		}
	}), 0)
}

func BenchmarkLoanShareRelease(b *testing.B) {
	for _, size := range []int{64, 4 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			p := newPool(8 << 20)
			for b.Loop() {
				testkit.Must(p.Loan(size)).Share().Release()
			}
		})
	}
}

func TestAReservedBufferIsNotLentAgain(t *testing.T) {
	for name, end := range map[string]func(slab.Loan){
		"discarded": slab.Loan.Discard,
		"shared twice": func(l slab.Loan) {
			b := l.Share()
			b.Retain()
			b.Release()
			b.Release()
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := testkit.Must(slab.NewFixed(make([]byte, 64), 1, 64))
			l := testkit.Must(p.Loan(1))
			l.Reserve()
			testkit.Equal(t, "freed while it is on loan", l.Unreserve().Release(), false)
			l.Reserve()
			l.Reserve()
			end(l)
			_, err := p.Loan(1)
			testkit.Is(t, err, slab.ErrExhausted)
			testkit.Equal(t, "reserved", p.Loans.ReservedBytes(), 64)
			testkit.Equal(t, "freed", l.Unreserve().Release(), true)

			next := testkit.Must(p.Loan(1))
			next.Reserve()
			l.Reserve()
			testkit.Equal(t, "a second Unreserve has a buffer", l.Unreserve().Valid(), false)
			testkit.Equal(t, "reserved by the next loan", p.Loans.ReservedBytes(), 64)
		})
	}
}
