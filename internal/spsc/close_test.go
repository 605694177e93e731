package spsc_test

import (
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/spin"
	"github.com/samepage-ipc/samepage/internal/spsc"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestClosedProducerLeavesItsEntries(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		mem, p, c := k.open(t, 4)
		testkit.OK(t, p.TryPush(numbered(1)))
		*p.Stage() = numbered(2)
		p.Close()
		p.Close()
		testkit.Is(t, p.Commit(), spsc.ErrClosed)
		testkit.Is(t, p.TryPush(entry{}), spsc.ErrClosed)
		testkit.Is(t, k.newProducer(mem).TryPush(entry{}), spsc.ErrClosed)
		testkit.Equal(t, "entry", testkit.Must(c.TryPop()), numbered(1))
		testkit.Is(t, errOf(c.Pop(t.Context())), spsc.ErrClosed)
	})
}

func TestClosedConsumerAbandonsItsEntries(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		mem, p, c := k.open(t, 4)
		testkit.OK(t, p.TryPush(entry{}))
		c.Close()
		c.Close()
		testkit.Is(t, p.TryPush(entry{}), spsc.ErrClosed)
		for _, c := range []consumer{c, k.newConsumer(mem)} {
			testkit.Is(t, errOf(c.Pop(t.Context())), spsc.ErrClosed)
			testkit.Equal(t, "length", c.Len(), 0)
			testkit.Equal(t, "sealed", c.Seal(), true)
		}
	})
}

func TestSealRefusesAStagedBatch(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		mem, p, c := k.open(t, 4)
		*p.Stage(), *p.Stage() = numbered(1), numbered(2)
		testkit.Equal(t, "sealed", c.Seal(), true)
		testkit.Is(t, p.Commit(), spsc.ErrClosed)
		testkit.Equal(t, "unread", p.Len(), 0)
		testkit.Equal(t, "unread for a new producer", k.newProducer(mem).Len(), 0)
	})
}

const sealCapacity = 4

// untilSealedRole commits to one queue after another, each until it is sealed,
// and reports how many entries were accepted and not evicted.
func untilSealedRole(parent *testkit.Parent) error {
	k := kinds[parent.Args[0]]
	for mem := parent.Shared(); len(mem) > 0; mem = mem[k.size(sealCapacity):] {
		delivered := 0
		p := testkit.Must(k.producer(mem, func(*entry) { delivered-- }))
		for commits := 0; ; commits++ {
			staged := 0
			for staged <= commits%2 && p.Stage() != nil {
				staged++
			}
			if err := p.Commit(); errors.Is(err, spsc.ErrClosed) {
				break
			} else if err != nil {
				return err
			}
			delivered += staged
			// Commit again just as the consumer finds the queue empty.
			for polls := 1; p.Len() > 0; polls++ {
				if polls%1000 == 0 {
					runtime.Gosched()
				}
			}
		}
		parent.Send(delivered)
	}
	return nil
}

func TestSealRacingCommitStrandsNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		const rounds = 150
		size, ctx := k.size(sealCapacity), testkit.Context(t)
		shared := testkit.Share(t, rounds*size)
		for round := range rounds {
			testkit.OK(t, k.init(shared.Bytes[round*size:], sealCapacity))
		}
		child := shared.Start("until-sealed", k.name)
		for round := range rounds {
			c, read := k.newConsumer(shared.Bytes[round*size:]), 0
			for read == 0 || !c.Seal() {
				testkit.OK(t, errOf(c.Pop(ctx)))
				read++
				if read < 20 {
					spin.For(time.Duration(round)) // varies who gets there first
				}
			}
			child.Expect(read)
		}
		child.Finish()
	})
}
