package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

// serveWords serves the key "k" with a reply for each word of the request. The word "fail"
// makes the handler fail, and "hang" makes it wait until the call is cancelled.
func (d testDomain) serveWords() {
	handler := func(ctx context.Context, r *rpc.Request) (ipc.Loan, error) {
		for word := range strings.FieldsSeq(string(r.Payload())) {
			switch word {
			case "fail":
				return ipc.Loan{}, errors.New("as asked")
			case "hang":
				<-ctx.Done()
			}
			if err := r.Send(testkit.Must(r.Copy([]byte(word)))); err != nil {
				return ipc.Loan{}, err
			}
		}
		return ipc.Loan{}, nil
	}
	testkit.CloseAtEnd(d.T, testkit.Must(rpc.Serve(d.Open(), "k", handler, rpc.ServerConfig{})))
}

func TestCallWaitsForAServerOnlyIfAsked(t *testing.T) {
	d := newTestDomain(t)
	d.start("call", "k", "a").expectExit(exitFailure, "start one, or wait for one with WaitServer")

	call := d.start("call", "k", "a b\x1b", "--wait")
	d.serveWords()
	testkit.Equal(t, "replies", call.readRest(), "a\nb\\x1b\n")
	call.expectExit(exitSuccess, "")
}

func TestCallSendsItsInputAndPrintsRawReplies(t *testing.T) {
	d := newTestDomain(t)
	d.serveWords()
	call := d.start("call", "k", "--raw")
	long := strings.Repeat("x", 100_001)
	testkit.Must(io.WriteString(call.input, long+" \x1b"))
	testkit.OK(t, call.input.Close())
	testkit.Equal(t, "raw replies", call.readRest(), long+"\x1b")
	call.expectExit(exitSuccess, "")
}

func TestCallFailsWithItsHandlerOrItsTimeout(t *testing.T) {
	d := newTestDomain(t)
	d.serveWords()
	d.start("call", "k", "fail").expectExit(exitFailure, `the handler of "k" failed: as asked`)
	d.start("call", "k", "hang", "--timeout", "50ms").expectExit(exitFailure, "context deadline exceeded")
}
