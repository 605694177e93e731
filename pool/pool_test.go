package pool_test

import (
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/pool"
)

func TestErrorsNameTheCause(t *testing.T) {
	_, err := pool.New(make([]byte, pool.PageSize+1))
	testkit.Is(t, err, pool.ErrInvalid)
	mem := make([]byte, pool.FixedSize(1, 100))
	_, err = pool.NewFixed(mem, 2, 100)
	testkit.Is(t, err, pool.ErrInvalid)

	p := testkit.Must(pool.NewFixed(mem, 1, 100))
	testkit.Must(p.Loan(1))
	for size, want := range map[int]error{-1: pool.ErrInvalid, 101: pool.ErrTooLarge, 100: pool.ErrExhausted} {
		loan, err := p.Loan(size)
		testkit.Is(t, err, want)
		testkit.Equal(t, "stale", loan.Stale(), true)
	}
}

func TestABufferLastsUntilItsLastRelease(t *testing.T) {
	mem := make([]byte, pool.PageSize)
	p := testkit.Must(pool.New(mem))
	loan := testkit.Must(p.Loan(100))
	copy(loan.Bytes(), "a payload")
	loan.Trim(2, 9)
	offset := loan.Offset()
	buffer := loan.Share()
	testkit.Equal(t, "offset", buffer.Offset(), offset)
	testkit.Equal(t, "bytes", string(buffer.Bytes()), "payload")
	testkit.Equal(t, "bytes at the offset", string(mem[offset:][:buffer.Len()]), "payload")

	loan.Discard()
	testkit.Equal(t, "shared twice", loan.Share().Valid(), false)
	buffer.Retain()
	testkit.Equal(t, "freed by the first release", buffer.Release(), false)
	testkit.Equal(t, "in use", p.InUse(), buffer.Footprint())
	testkit.Equal(t, "freed by the last release", buffer.Release(), true)
	testkit.Equal(t, "in use at the end", p.InUse(), 0)
}

func TestUsageTellsLoansFromBuffers(t *testing.T) {
	p := testkit.Must(pool.New(make([]byte, 4*pool.PageSize)))
	testkit.Must(p.Loan(1)).Share()
	testkit.Must(p.Loan(pool.PageSize + 1))
	testkit.Equal(t, "size", p.Size(), 4*pool.PageSize)
	testkit.Equal(t, "loans", p.Loans(), 1)
	testkit.Equal(t, "loaned", p.Loaned(), p.Footprint(pool.PageSize+1))
	testkit.Equal(t, "in use", p.InUse(), pool.Align+2*pool.PageSize)
	want := []pool.SizeClass{
		{Size: pool.Align, Slabs: 1, Buffers: 64, InUse: 1},
		{Size: 2 * pool.PageSize, Slabs: 1, Buffers: 1, InUse: 1},
	}
	if got := p.Classes(); !slices.Equal(got, want) {
		t.Errorf("got classes %v, want %v", got, want)
	}
}

func TestLendingAllocatesNothing(t *testing.T) {
	p := testkit.Must(pool.New(make([]byte, 1<<20)))
	allocations := testing.AllocsPerRun(100, func() {
		testkit.Must(p.Loan(64)).Share().Release()
		testkit.Must(p.Loan(100000)).Discard()
	})
	testkit.Equal(t, "allocations", allocations, 0)
}
