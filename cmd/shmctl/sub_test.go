package main

import (
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/interrupt"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// blockOutput publishes more x's than a pipe holds, and returns once sub is stuck in
// printing them. It stays stuck until its output is read.
func (d testDomain) blockOutput(sub *shmctlProcess, pub *ipc.Publisher) {
	d.Put(pub, strings.Repeat("x", 2<<20), 1)
	testkit.Must(sub.output.Peek(1))
}

func TestSubLosesNoLinesByDefault(t *testing.T) {
	d := newTestDomain(t)
	var in, want strings.Builder
	for i := range 6 * defaultFIFOCapacity {
		fmt.Fprintf(&in, "%0*d\n", i%100, i)
		fmt.Fprintf(&want, "k: %0*d\n", i%100, i)
	}
	sub := d.start("sub", "k", "--until-end")
	pub := d.command("pub", "k", "--lines", "--wait", "1", "--end")
	pub.Stdin = strings.NewReader(in.String())
	testkit.OK(t, pub.Start())
	testkit.Equal(t, "all lines came in order", sub.readRest() == want.String(), true)
	sub.expectExit(exitSuccess, "")
	testkit.OK(t, pub.Wait())
}

func TestSubPrintsAtOnce(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "**")
	d.Put(d.matchedPublisher("a"), "one", 1)
	testkit.Equal(t, "line", sub.readLine(), "a: one")
	testkit.Must(d.Open().Delete(d.Ctx, "b"))
	testkit.Equal(t, "line", sub.readLine(), "b (deleted)")
	sub.signal(syscall.SIGINT)
	sub.expectExit(exitSuccess, "")
}

func TestSubPrintsItsQueueWhenInterrupted(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "k", "--raw", "--count", "9")
	pub := d.matchedPublisher("k")
	d.blockOutput(sub, pub)
	d.Put(pub, "a", 1)
	d.Put(pub, "b", 1)
	sub.signal(syscall.SIGTERM)
	testkit.Equal(t, "the rest", strings.TrimLeft(sub.readRest(), "x"), "ab")
	sub.expectExit(exitFailure, "interrupted after 3 of 9 messages")
}

func TestSubIsInterruptedWhileItsOutputIsStuck(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "k")
	d.blockOutput(sub, d.matchedPublisher("k"))
	sub.signal(syscall.SIGINT)
	sub.expectExit(exitFailure, interrupt.ErrOutputStuck.Error())
}

func TestSubStopsQuietlyOnABrokenPipe(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "k")
	d.blockOutput(sub, d.matchedPublisher("k"))
	testkit.OK(t, sub.outputPipe.Close())
	sub.expectExit(exitSuccess, "")
}

func TestSubReportsLosses(t *testing.T) {
	for count, want := range map[string]string{"1": "", "3": "89"} { // with 1, no sample follows the loss
		t.Run(count, func(t *testing.T) {
			d := newTestDomain(t)
			sub := d.start("sub", "k", "--raw", "--ring", "2", "--count", count)
			pub := d.matchedPublisher("k")
			d.blockOutput(sub, pub)
			for i := range 10 {
				d.Put(pub, fmt.Sprint(i), 1)
			}
			testkit.Equal(t, "the rest", strings.TrimLeft(sub.readRest(), "x"), want)
			sub.expectExit(exitSuccess, "(8 in all)")
		})
	}
}

func TestSubFailsIfThePublisherDiesBeforeTheEnd(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "k", "--until-end")
	pub := d.start("pub", "k", "--lines", "--wait", "1", "--end")
	testkit.Must(io.WriteString(pub.input, "one\n"))
	testkit.Equal(t, "line", sub.readLine(), "k: one")
	testkit.OK(t, pub.Process.Kill())
	sub.expectExit(exitFailure, `the publisher of "k" died without marking the end of its stream`)
}

func TestSubWaitsForEveryPublishersEnd(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "*", "--until-end")
	for _, pub := range []*ipc.Publisher{d.matchedPublisher("a"), d.matchedPublisher("b")} {
		d.Put(pub, "last", 1)
		testkit.OK(t, pub.End())
		testkit.Equal(t, "line", sub.readLine(), pub.Key()+": last")
	}
	sub.expectExit(exitSuccess, "")
}

func TestSubWaitsForPublishersThatHaveNotComeYet(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "k", "--publishers", "2")
	for _, text := range []string{"early", "late"} {
		pub := d.matchedPublisher("k")
		d.Put(pub, text, 1)
		testkit.OK(t, pub.End())
		testkit.Equal(t, "line", sub.readLine(), "k: "+text)
	}
	sub.expectExit(exitSuccess, "")
}
