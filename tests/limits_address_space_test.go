package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// limitAddressSpace lets this process map only so many more bytes.
func limitAddressSpace(bytes int) {
	testkit.Check(unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: uint64(testkit.ProcStatusBytes(os.Getpid(), "VmSize") + bytes), Max: unix.RLIM_INFINITY}))
}

func skipWithoutAddressLimit(t *testing.T) {
	t.Helper()
	testkit.SkipIfEmulated(t, "it ignores RLIMIT_AS")
	if race.Enabled {
		t.Skip("the race detector needs more address space")
	}
}

// manyTopicsRole passes a sample on each of many topics, and reports the address space that one takes.
var manyTopicsRole = testkit.Role("many-topics", func(p *testkit.Parent) error {
	publishing := ipctest.Join(p)
	subscribing := ipctest.Join(p)
	before := testkit.ProcStatusBytes(os.Getpid(), "VmSize")
	for i := range p.Int(1) {
		sub := testkit.Must(subscribing.DeclareSubscriber(fmt.Sprint(i), ipc.SubscriberConfig{}))
		testkit.Must(testkit.Must(publishing.DeclarePublisher(fmt.Sprint(i), ipc.PublisherConfig{})).Put(context.Background(), []byte("a")))
		testkit.Must(sub.TryRecv()).Release()
	}
	p.Send((testkit.ProcStatusBytes(os.Getpid(), "VmSize") - before) / p.Int(1))
	p.ReadLine()
	return nil
})

func TestASmallTopicTakesLittleAddressSpace(t *testing.T) {
	skipWithoutAddressLimit(t)
	var each int
	newFixture(t).Start(manyTopicsRole, 250).Scan(&each)
	testkit.Equal(t, fmt.Sprint("whether ", each, " bytes are few"), each < 4*mib, true)
}

// limitedSubscriber has a FIFO and little address space. Told to take, it holds a sample and
// answers with its last byte. At RLIMIT_AS it releases all that it holds, and answers "limit".
var limitedSubscriber = testkit.Role("limited-subscriber", func(p *testkit.Parent) error {
	sub := testkit.Must(ipctest.Join(p).DeclareSubscriber("k", ipctest.FIFO(p.Int(1))))
	limitAddressSpace(p.Int(2))
	var held []ipc.Sample
	p.Send("declared")
	for {
		p.Expect("take")
		s, err := sub.TryRecv()
		if errors.Is(err, ipc.ErrLimit) && strings.Contains(err.Error(), "RLIMIT_AS") {
			ipc.ReleaseAll(held)
			p.Send("limit")
			continue
		}
		testkit.Check(err)
		held = append(held, s)
		number := s.Payload()[len(s.Payload())-1]
		if a := s.Attachment(); a != nil && (a[0] != number || len(s.Encoding()) != 1000+int(number)) {
			return errors.New("the attachment or the encoding is another sample's")
		}
		p.Send(number)
	}
})

// takeNumbered has a [limitedSubscriber] take n samples numbered from 0, and returns
// how often it met its limit.
func takeNumbered(t *testing.T, child *testkit.Child, n int) (limits int) {
	t.Helper()
	for i := range n {
		child.Send("take")
		line := child.ReadLine()
		if line == "limit" {
			limits++
			child.Send("take")
			line = child.ReadLine()
		}
		testkit.Equal(t, "sample", line, fmt.Sprint(i))
	}
	return limits
}

// putWithLastByte publishes a sample of which only the last page is touched.
func (f *fixture) putWithLastByte(pub *ipc.Publisher, size, number int, opts ...ipc.Option) {
	f.T.Helper()
	l := f.Loan(pub, size)
	l.Bytes()[size-1] = byte(number)
	testkit.Equal(f.T, "reached", testkit.Must(pub.TryPublish(l, opts...)), 1)
}

// At RLIMIT_AS a subscriber gets ErrLimit. Once it releases, it goes on with nothing lost.
func TestPoolsThatDoNotFitTogetherAreReceivedInTurn(t *testing.T) {
	skipWithoutAddressLimit(t)
	f := newFixture(t)
	child := f.Start(limitedSubscriber, 4, 700*mib)
	child.Expect("declared")
	pubs := make([]*ipc.Publisher, 8)
	for i := range 2 * len(pubs) {
		if i < len(pubs) {
			pubs[i] = f.Publisher("k", ipc.PublisherConfig{})
		}
		f.putWithLastByte(pubs[i%len(pubs)], 100*mib, i)
	}
	testkit.Equal(t, "the limit was met", takeNumbered(t, child, 2*len(pubs)) > 0, true)
}

func TestABacklogThatDoesNotFitIsReceived(t *testing.T) {
	skipWithoutAddressLimit(t)
	f := newFixture(t)
	child := f.Start(limitedSubscriber, 256, 300*mib)
	child.Expect("declared")
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: 2 << 30})
	for i := range 200 {
		encoding := strings.Repeat("e", 1000+i)
		f.putWithLastByte(pub, 8*mib, i, ipc.WithKey("k"), ipc.WithEncoding(encoding), ipc.WithAttachment([]byte{byte(i)}))
	}
	testkit.Equal(t, "the limit was met", takeNumbered(t, child, 200) > 0, true)
}

func TestLinksThatDoNotFitTogetherAreReceivedInTurn(t *testing.T) {
	skipWithoutAddressLimit(t)
	f := newFixture(t)
	child := f.Start(limitedSubscriber, 1<<21, 900*mib) // each link takes a third of a GiB
	child.Expect("declared")
	for i := range 8 {
		pub := f.Publisher("k", ipc.PublisherConfig{})
		f.putWithLastByte(pub, 1, i)
		testkit.OK(t, pub.Close())
	}
	testkit.Equal(t, "the limit was met", takeNumbered(t, child, 8) > 0, true)
}

// limitedSession has two subscribers, and too little address space for the links of one.
var limitedSession = testkit.Role("limited-session", func(p *testkit.Parent) error {
	session := ipctest.Join(p)
	large := testkit.Must(session.DeclareSubscriber("large", ipctest.FIFO(ipc.MaxCapacity)))
	small := testkit.Must(session.DeclareSubscriber("small", ipctest.FIFO(8)))
	limitAddressSpace(512 << 20)
	p.Send("declared")
	p.Expect("receive")
	p.Send(errors.Is(testkit.ErrOf(large.TryRecv()), ipc.ErrLimit), testkit.ErrOf(small.TryRecv()))
	_ = large.Close() // it reports the link too
	p.ReadLine()
	return nil
})

func TestALinkThatCannotBeMappedHoldsUpOnlyItsOwnSubscriber(t *testing.T) {
	skipWithoutAddressLimit(t)
	f := newFixture(t)
	child := f.Start(limitedSession)
	child.Expect("declared")
	large := f.Publisher("large", ipc.PublisherConfig{PoolBytes: 1 << 30})
	f.Put(large, "a", 1)
	f.Put(f.Publisher("small", ipc.PublisherConfig{}), "b", 1)
	ask(child, "receive", true, nil)
	testkit.OK(t, large.Flush(f.Ctx)) // the link goes with its subscriber
}

// limitedHolder has little address space, and holds samples until it is refused one.
var limitedHolder = testkit.Role("limited-holder", func(p *testkit.Parent) error {
	sub := testkit.Must(ipctest.Join(p).DeclareSubscriber("k", ipctest.FIFO(256)))
	limitAddressSpace(600 * mib)
	p.Send("declared")
	p.Expect("hold")
	for held := 0; ; held++ {
		if _, err := sub.TryRecv(); err != nil {
			p.Send(held, errors.Is(err, ipc.ErrHeldLimit))
			p.ReadLine()
			return nil
		}
	}
})

// A subscriber that cannot map the whole pool still holds at most three quarters of it.
func TestSamplesThatAreMappedAloneCountAsHeld(t *testing.T) {
	skipWithoutAddressLimit(t)
	f := newFixture(t)
	child := f.Start(limitedHolder)
	child.Expect("declared")
	pub := f.Publisher("k", ipc.PublisherConfig{})
	for i := range 256 {
		f.putWithLastByte(pub, mib, i)
	}
	ask(child, "hold", 192, true)
}

// limitedPublisher has a pool with a budget far beyond its address space.
var limitedPublisher = testkit.Role("limited-publisher", func(p *testkit.Parent) error {
	pub := testkit.Must(ipctest.Join(p).DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: 4 << 30}))
	limitAddressSpace(512 * mib)
	_, err := pub.Loan(context.Background(), 1<<30)
	p.Send(errors.Is(err, ipc.ErrLimit), strings.Contains(fmt.Sprint(err), "RLIMIT_AS"))
	for range 200 { // an unread Ring would take 2 GiB
		testkit.Must(pub.TryPublish(testkit.Must(pub.TryLoan(10 * mib))))
	}
	p.Send("published")
	p.ReadLine()
	return nil
})

func TestAPoolThatCannotGrowEvictsOrSaysWhy(t *testing.T) {
	skipWithoutAddressLimit(t)
	f := newFixture(t)
	f.Subscriber("k", ipc.SubscriberConfig{})
	child := f.Start(limitedPublisher)
	child.Expect(true, true)
	child.Expect("published")
}

// memoryLocked receives large samples under mlockall, and reports its resident shared memory.
var memoryLocked = testkit.Role("memory-locked", func(p *testkit.Parent) error {
	session := ipctest.Join(p)
	sub := testkit.Must(session.DeclareSubscriber("k", ipc.SubscriberConfig{}))
	err := unix.Mlockall(unix.MCL_FUTURE)
	p.Send(err)
	if err != nil {
		return nil
	}
	p.Expect("receive")
	pub := testkit.Must(session.DeclarePublisher("k", ipc.PublisherConfig{}))
	testkit.Must(pub.TryPublish(testkit.Must(pub.TryLoan(64*mib)), ipc.WithPriority(1)))
	for range 3 {
		testkit.Must(sub.TryRecv())
	}
	p.Send(testkit.ProcStatusBytes(os.Getpid(), "RssShmem"))
	p.ReadLine()
	return nil
})

func TestMlockallFillsNoPoolOrLink(t *testing.T) {
	skipWithoutAddressLimit(t)
	if os.Geteuid() != 0 {
		t.Skip("RLIMIT_MEMLOCK is too low for a Go program")
	}
	f := newFixture(t)
	child := f.Start(memoryLocked)
	skipIfChildCannot(t, child, "lock its memory")
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.Put(pub, "x", 1)
	testkit.Must(pub.TryPublish(f.Loan(pub, 64*mib), ipc.WithPriority(1)))
	child.Send("receive")
	var resident int
	child.Scan(&resident)
	testkit.Equal(t, fmt.Sprint("whether ", resident, " bytes are few"), resident < 2*mib, true)
}

// fileSizeLimited opens a session and publishes under RLIMIT_FSIZE. It reports whether the error
// is ErrLimit, whether it names the limit, and whether all went well.
var fileSizeLimited = testkit.Role("file-size-limited", func(p *testkit.Parent) error {
	testkit.Check(unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(p.Int(1)), Max: unix.RLIM_INFINITY}))
	session, err := ipc.Open(ipc.Config{Dir: p.Args[0]})
	if err == nil {
		_, err = session.Put(context.Background(), "k", make([]byte, 100))
	}
	p.Send(errors.Is(err, ipc.ErrLimit), strings.Contains(fmt.Sprint(err), "RLIMIT_FSIZE"), err == nil)
	p.ReadLine()
	return nil
})

func TestTheLimitOnFileSizeIsNamed(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(1))
	f.Start(fileSizeLimited, 4096).Expect(true, true, false)
	f.Start(fileSizeLimited, 100*mib).Expect(true, true, false)
	f.Start(fileSizeLimited, 400*mib).Expect(false, false, true)
	f.Take(sub)
}
