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

// status returns one of the sizes in /proc/self/status, in bytes.
func status(name string) (bytes int) {
	_, rest, _ := strings.Cut(string(testkit.Must(os.ReadFile("/proc/self/status"))), "\n"+name+":")
	testkit.Must(fmt.Sscan(rest, &bytes))
	return bytes << 10
}

func leaveAddressSpace(bytes int) {
	testkit.Check(unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: uint64(status("VmSize") + bytes), Max: unix.RLIM_INFINITY}))
}

func needAddressLimit(t *testing.T) {
	t.Helper()
	testkit.SkipIfEmulated(t, "it ignores RLIMIT_AS")
	if race.Enabled {
		t.Skip("the race detector needs more address space")
	}
}

var manyTopics = testkit.Role("many-topics", func(p *testkit.Parent) error {
	publishing, subscribing, before := ipctest.Join(p), ipctest.Join(p), status("VmSize")
	for i := range p.Int(1) {
		sub := testkit.Must(subscribing.DeclareSubscriber(fmt.Sprint(i), ipc.SubscriberConfig{}))
		testkit.Must(testkit.Must(publishing.DeclarePublisher(fmt.Sprint(i), ipc.PublisherConfig{})).Put(context.Background(), []byte("a")))
		testkit.Must(sub.TryRecv()).Release()
	}
	p.Send((status("VmSize") - before) / p.Int(1))
	p.ReadLine()
	return nil
})

func TestASmallTopicTakesLittleAddressSpace(t *testing.T) {
	needAddressLimit(t)
	var each int
	newFixture(t).Start(manyTopics, 250).Scan(&each)
	testkit.Equal(t, fmt.Sprint("whether ", each, " bytes are few"), each < 4*mib, true)
}

// narrow has a queue and little address space, and receives when it is told.
var narrow = testkit.Role("narrow", func(p *testkit.Parent) error {
	sub := testkit.Must(ipctest.Join(p).DeclareSubscriber("k", ipctest.FIFO(p.Int(1))))
	leaveAddressSpace(p.Int(2))
	var held []ipc.Sample
	for p.Send("declared"); p.ReadLine() == "take"; {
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
	return nil
})

// takeAll expects numbers from 0, and returns how often the child had to release what it held.
func takeAll(t *testing.T, child *testkit.Child, n int) (limits int) {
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

func (f *fixture) putNumbered(pub *ipc.Publisher, size, number int, opts ...ipc.Option) {
	f.T.Helper()
	l := f.Loan(pub, size)
	l.Bytes()[size-1] = byte(number)
	testkit.Equal(f.T, "reached", testkit.Must(pub.TryPublish(l, opts...)), 1)
}

func TestPoolsThatDoNotFitTogetherAreReceivedInTurn(t *testing.T) {
	needAddressLimit(t)
	f := newFixture(t)
	child := f.Start(narrow, 4, 700*mib)
	child.Expect("declared")
	pubs := make([]*ipc.Publisher, 8)
	for i := range 2 * len(pubs) {
		if i < len(pubs) {
			pubs[i] = f.Publisher("k", ipc.PublisherConfig{})
		}
		f.putNumbered(pubs[i%len(pubs)], 100*mib, i)
	}
	testkit.Equal(t, "the limit was met", takeAll(t, child, 2*len(pubs)) > 0, true)
}

func TestABacklogThatDoesNotFitIsReceived(t *testing.T) {
	needAddressLimit(t)
	f := newFixture(t)
	child := f.Start(narrow, 256, 300*mib)
	child.Expect("declared")
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: 2 << 30})
	for i := range 200 {
		f.putNumbered(pub, 8*mib, i, ipc.WithKey("k"), ipc.WithEncoding(strings.Repeat("e", 1000+i)), ipc.WithAttachment([]byte{byte(i)}))
	}
	testkit.Equal(t, "the limit was met", takeAll(t, child, 200) > 0, true)
}

func TestLinksThatDoNotFitTogetherAreReceivedInTurn(t *testing.T) {
	needAddressLimit(t)
	f := newFixture(t)
	child := f.Start(narrow, 1<<21, 900*mib) // each link takes a third of a GiB
	child.Expect("declared")
	for i := range 8 {
		pub := f.Publisher("k", ipc.PublisherConfig{})
		f.putNumbered(pub, 1, i)
		testkit.OK(t, pub.Close())
	}
	testkit.Equal(t, "the limit was met", takeAll(t, child, 8) > 0, true)
}

var narrowHoarder = testkit.Role("narrow-hoarder", func(p *testkit.Parent) error {
	sub := testkit.Must(ipctest.Join(p).DeclareSubscriber("k", ipctest.FIFO(256)))
	leaveAddressSpace(600 * mib)
	p.Send("declared")
	p.Expect("hoard")
	held := 0
	_, err := sub.TryRecv()
	for ; err == nil; _, err = sub.TryRecv() {
		held++
	}
	p.Send(held, errors.Is(err, ipc.ErrHeldLimit))
	p.ReadLine()
	return nil
})

func TestSamplesThatAreMappedAloneCountAsHeld(t *testing.T) {
	needAddressLimit(t)
	f := newFixture(t)
	child := f.Start(narrowHoarder)
	child.Expect("declared")
	pub := f.Publisher("k", ipc.PublisherConfig{})
	for i := range 256 {
		f.putNumbered(pub, mib, i)
	}
	converse(child, "hoard", "192 true")
}

var narrowPublisher = testkit.Role("narrow-publisher", func(p *testkit.Parent) error {
	pub := testkit.Must(ipctest.Join(p).DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: 4 << 30}))
	leaveAddressSpace(512 * mib)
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
	needAddressLimit(t)
	f := newFixture(t)
	f.Subscriber("k", ipc.SubscriberConfig{})
	child := f.Start(narrowPublisher)
	child.Expect(true, true)
	child.Expect("published")
}

var locked = testkit.Role("locked", func(p *testkit.Parent) error {
	session := ipctest.Join(p)
	sub := testkit.Must(session.DeclareSubscriber("k", ipc.SubscriberConfig{}))
	err := unix.Mlockall(unix.MCL_FUTURE)
	if p.Send(err); err != nil {
		return nil
	}
	p.Expect("receive")
	pub := testkit.Must(session.DeclarePublisher("k", ipc.PublisherConfig{}))
	testkit.Must(pub.TryPublish(testkit.Must(pub.TryLoan(64*mib)), ipc.WithPriority(1)))
	for range 3 {
		testkit.Must(sub.TryRecv())
	}
	p.Send(status("RssShmem"))
	p.ReadLine()
	return nil
})

func TestMlockallFillsNoPoolOrLink(t *testing.T) {
	needAddressLimit(t)
	if os.Geteuid() != 0 {
		t.Skip("RLIMIT_MEMLOCK is too low for a Go program")
	}
	f := newFixture(t)
	child := f.Start(locked)
	if answer := child.ReadLine(); answer != "<nil>" {
		t.Skip("mlockall: ", answer)
	}
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.Put(pub, "x", 1)
	testkit.Must(pub.TryPublish(f.Loan(pub, 64*mib), ipc.WithPriority(1)))
	child.Send("receive")
	var resident int
	child.Scan(&resident)
	testkit.Equal(t, fmt.Sprint("whether ", resident, " bytes are few"), resident < 2*mib, true)
}

var smallFiles = testkit.Role("small-files", func(p *testkit.Parent) error {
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
	f.Start(smallFiles, 4096).Expect(true, true, false)
	f.Start(smallFiles, 100*mib).Expect(true, true, false)
	f.Start(smallFiles, 400*mib).Expect(false, false, true)
	f.Take(sub)
}
