package main

import (
	"cmp"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/call"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/input"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/printer"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

type callOptions struct {
	config call.Config
	raw    bool
}

func newCallCommand() *cobra.Command {
	o := new(callOptions)
	cmd := &cobra.Command{
		Use:   "call KEY [REQUEST]",
		Short: "Call a server and print its replies",
		Long: `Send REQUEST, or else standard input, to a server of KEY, and print each reply on
a line. With no server, or if the handler fails or the server dies, call fails.

A signal or --timeout also cancels the handler.`,
		Example: `  shmctl call text/upper hello
  shmctl call image/resize --raw --timeout 5s < large.png > small.png`,
		Args: o.parseArgs,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.DurationVar(&o.config.Timeout, "timeout", 0, "give up after this long, such as 500ms or 5s")
	flags.BoolVar(&o.config.WaitServer, "wait", false, "wait for a server if there is none")
	flags.BoolVar(&o.raw, "raw", false, "write the replies' bytes only (on a terminal, an escaped line each)")
	return cmd
}

func (o *callOptions) parseArgs(_ *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return usagef("no KEY given")
	case len(args) > 2:
		return usagef("too many arguments; put REQUEST in quotes")
	}
	o.config.Key = args[0]
	return cmp.Or(checkTimeout(o.config.Timeout), keyexpr.ValidateKey(o.config.Key))
}

func (o *callOptions) run(cmd *cobra.Command, args []string) (err error) {
	signal.Ignore(syscall.SIGPIPE) // so that a broken pipe still closes the session
	config := o.config
	config.Session = sessionConfig(cmd)
	config.Printer = printer.Config{Output: cmd.OutOrStdout(), Format: printer.Escaped}
	if o.raw {
		config.Printer.Format = printer.Raw
	}
	if len(args) == 2 {
		config.Request = []byte(args[1])
	} else {
		config.Request, err = input.ReadAll(cmd.Context(), cmd.InOrStdin(), "standard input", input.MaxMessageBytes)
		if err != nil {
			return err
		}
	}
	return call.Run(cmd.Context(), config)
}
