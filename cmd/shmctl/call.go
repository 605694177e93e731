package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

type callOptions struct {
	timeout   time.Duration
	raw, wait bool
}

func newCallCommand() *cobra.Command {
	var o callOptions
	cmd := &cobra.Command{
		Use:   "call KEY [REQUEST]",
		Short: "Call a server and print its replies",
		Long: `Send REQUEST, or else standard input, to a server of KEY, and print each reply on
a line. With no server, or if the handler fails or the server dies, call fails.

A signal or --timeout also cancels the handler.`,
		Example: `  shmctl call text/upper hello
  shmctl call image/resize --raw --timeout 5s < large.png > small.png`,
		Args: func(_ *cobra.Command, args []string) error { return o.check(args) },
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.DurationVar(&o.timeout, "timeout", 0, "give up after this long, such as 500ms or 5s")
	flags.BoolVar(&o.wait, "wait", false, "wait for a server if there is none")
	flags.BoolVar(&o.raw, "raw", false, "write the replies' bytes only (on a terminal, an escaped line each)")
	return cmd
}

func (o *callOptions) check(args []string) error {
	switch {
	case len(args) == 0:
		return usagef("no KEY given")
	case len(args) > 2:
		return usagef("too many arguments; put REQUEST in quotes")
	case o.timeout < 0:
		return usagef("--timeout is %v, and must not be negative", o.timeout)
	}
	return keyexpr.ValidateKey(args[0])
}

func (o *callOptions) run(cmd *cobra.Command, args []string) (err error) {
	signal.Ignore(syscall.SIGPIPE) // so that the session is closed
	ctx, request := cmd.Context(), []byte(args[len(args)-1])
	if len(args) == 1 {
		in, err := readWhole(ctx, cmd.InOrStdin(), "standard input", maxStreamed)
		if err != nil {
			return err
		}
		request = in.(bytesInput)
	}
	if o.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	session, err := openSession(cmd)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, session.Close()) }()
	replies, err := o.send(ctx, session, args[0], request)
	if err != nil {
		return err
	}
	defer replies.Close()

	out := newPrinter(cmd.Context(), cmd.OutOrStdout(), true, false)
	if !o.raw {
		out.print = out.printEscaped
	}
	for err == nil {
		var reply ipc.Sample
		if reply, err = replies.Recv(); err == nil {
			err = cmp.Or(out.print(reply), out.Flush())
			reply.Release()
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}

func (o *callOptions) send(ctx context.Context, session *ipc.Session, key string, request []byte) (*rpc.Stream, error) {
	client, err := rpc.NewClient(session, key, rpc.ClientConfig{PoolBytes: len(request)})
	if err == nil && o.wait {
		err = client.WaitServer(ctx)
	}
	if err != nil {
		return nil, err
	}
	loan, err := client.Loan(ctx, len(request))
	if err != nil {
		return nil, err
	}
	copy(loan.Bytes(), request)
	return client.Stream(ctx, loan)
}
