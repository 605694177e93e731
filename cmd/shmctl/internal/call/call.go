package call

import (
	"cmp"
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/printer"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

// Config says whom to call with what, and how to print the replies.
type Config struct {
	Session    ipc.Config
	Key        string
	Request    []byte
	Timeout    time.Duration // for the whole call; 0 is no limit
	WaitServer bool          // wait for a server if there is none
	Printer    printer.Config
}

// Run makes the call, and returns after its last reply or once the reader of the output
// has gone. The latter needs the caller to ignore SIGPIPE.
func Run(ctx context.Context, config Config) (err error) {
	callCtx := ctx // the timeout applies to the call, and not to the output
	if config.Timeout > 0 {
		var cancel context.CancelFunc
		callCtx, cancel = context.WithTimeout(ctx, config.Timeout)
		defer cancel()
	}
	session, err := ipc.Open(config.Session)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, session.Close()) }()
	replies, err := sendRequest(callCtx, session, config)
	if err != nil {
		return err
	}
	defer replies.Close()

	err = printReplies(replies, printer.New(ctx, config.Printer))
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}

func sendRequest(ctx context.Context, session *ipc.Session, config Config) (*rpc.Stream, error) {
	client, err := rpc.NewClient(session, config.Key, rpc.ClientConfig{PoolBytes: len(config.Request)})
	if err != nil {
		return nil, err
	}
	if config.WaitServer {
		if err := client.WaitServer(ctx); err != nil {
			return nil, err
		}
	}
	loan, err := client.Loan(ctx, len(config.Request))
	if err != nil {
		return nil, err
	}
	copy(loan.Bytes(), config.Request)
	return client.Stream(ctx, loan)
}

// printReplies prints each reply as soon as it comes. It returns io.EOF after the last.
func printReplies(replies *rpc.Stream, out *printer.Printer) error {
	for {
		reply, err := replies.Recv()
		if err != nil {
			return err
		}
		err = cmp.Or(out.Print(reply), out.Flush())
		reply.Release()
		if err != nil {
			return err
		}
	}
}
