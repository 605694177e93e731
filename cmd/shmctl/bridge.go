package main

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/bridge"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/bridgerun"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/keyarg"
	"github.com/samepage-ipc/samepage/ipc"
)

const mebibyte = 1 << 20

type bridgeOptions struct {
	config               bridge.Config
	both                 []string
	memoryMiB, streamMiB int
}

// natsVariables maps a flag to the environment variable that can stand in for it. The
// names are those that the nats command uses.
var natsVariables = map[string]string{
	"server":   "NATS_URL",
	"user":     "NATS_USER",
	"password": "NATS_PASSWORD",
	"token":    "NATS_TOKEN",
	"creds":    "NATS_CREDS",
	"nkey":     "NATS_NKEY",
	"tlscert":  "NATS_CERT",
	"tlskey":   "NATS_KEY",
	"tlsca":    "NATS_CA",
	"timeout":  "NATS_TIMEOUT",
}

func newBridgeCommand() *cobra.Command {
	o := new(bridgeOptions)
	cmd := &cobra.Command{
		Use:   "bridge {--out|--in|--both KEYEXPR}...",
		Short: "Carry keys to and from other machines through a NATS server",
		Long: `Carry the keys of each --out from this domain to a NATS server, and those of each
--in from the server to this domain, until a signal. The key robot/arm is the
subject samepage.robot.arm, which plain NATS clients can read and write.

The bridge never holds up a local publisher, and shows each loss on standard error.
With --lossless on both sides, publishers wait and samples go through JetStream.`,
		Example: `  shmctl bridge --server nats://hub:4222 --out 'robot/**' --in 'command/**'
  shmctl bridge --server tls://hub:4222 --creds lab.creds --both 'jobs/**' --lossless --name lab`,
		Args: o.parseArgs,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&o.config.Out, "out", nil, "send the keys of this `KEYEXPR` to the server; may be repeated")
	flags.StringArrayVar(&o.config.In, "in", nil, "publish here the keys of this `KEYEXPR` from the server; may be repeated")
	flags.StringArrayVar(&o.both, "both", nil, "both --out and --in for this `KEYEXPR`")
	flags.StringVar(&o.config.Prefix, "prefix", bridge.DefaultPrefix, "start every subject with this `PREFIX`")
	flags.BoolVar(&o.config.Lossless, "lossless", false, "go through JetStream, and make publishers wait rather than lose")
	flags.StringVar(&o.config.Name, "name", "", "with --lossless, go on from where the bridge of this `NAME` stopped")
	flags.BoolVar(&o.config.HeaderStamps, "header-stamps", false, "send no reply subjects: slower, but needed if only the other side is --lossless")
	flags.IntVar(&o.config.Queue, "queue", bridge.DefaultQueue, "let `N` local samples wait to go out")
	flags.IntVar(&o.memoryMiB, "memory", bridge.DefaultMemory/mebibyte, "`MiB` for what waits to come in, and again for rejoining")
	flags.IntVar(&o.streamMiB, "stream-size", bridge.DefaultStreamBytes/mebibyte, "`MiB` that the stream may hold, if this bridge creates it")
	flags.DurationVar(&o.config.Patience, "patience", bridge.DefaultPatience, "without --lossless, wait this long for a full local subscriber")

	server := &o.config.Server
	flags.StringVarP(&server.URL, "server", "s", nats.DefaultURL, "the server's `URL`, or several between commas")
	flags.StringVar(&server.User, "user", "", "log in as `USER`")
	flags.StringVar(&server.Password, "password", "", "the user's `PASSWORD`")
	flags.StringVar(&server.Token, "token", "", "log in with a `TOKEN`")
	flags.StringVar(&server.Creds, "creds", "", "log in with a credentials `FILE`")
	flags.StringVar(&server.NKey, "nkey", "", "log in with the NKey seed in `FILE`")
	flags.StringVar(&server.Cert, "tlscert", "", "the client's certificate `FILE`")
	flags.StringVar(&server.Key, "tlskey", "", "the client's private key `FILE`")
	flags.StringVar(&server.CA, "tlsca", "", "trust the certificate authorities in `FILE`")
	flags.BoolVar(&server.TLSFirst, "tlsfirst", false, "start TLS before the server's greeting")
	flags.DurationVar(&server.Timeout, "timeout", 5*time.Second, "wait this long for the server to answer")
	for flag, variable := range natsVariables {
		flags.Lookup(flag).Usage += " ($" + variable + ")"
	}
	return cmd
}

func (o *bridgeOptions) parseArgs(cmd *cobra.Command, args []string) (err error) {
	if len(args) > 0 {
		return usagef("key expressions go after --out, --in or --both, in quotes")
	}
	if err := applyNATSVariables(cmd); err != nil {
		return err
	}
	config := &o.config
	config.Out, err = keyarg.KeyExprs(slices.Concat(config.Out, o.both))
	if err != nil {
		return err
	}
	config.In, err = keyarg.KeyExprs(slices.Concat(config.In, o.both))
	if err != nil {
		return err
	}
	config.Dir = domainDir(cmd)
	config.Logger = notes(cmd).Logger()
	config.Memory = o.memoryMiB * mebibyte
	config.StreamBytes = o.streamMiB * mebibyte
	return cmp.Or(
		checkRange("queue", config.Queue, 1, ipc.MaxCapacity),
		checkRange("memory", o.memoryMiB, 2, ipc.MaxPoolBytes/mebibyte),
		checkRange("stream-size", o.streamMiB, 4, 1<<30),
		config.Check(),
	)
}

// applyNATSVariables sets each flag that was not given from its environment variable.
// The variables are not the flags' defaults, because the help would then show their secrets.
func applyNATSVariables(cmd *cobra.Command) error {
	for flag, variable := range natsVariables {
		value := os.Getenv(variable)
		if value == "" || cmd.Flags().Changed(flag) {
			continue
		}
		if err := cmd.Flags().Set(flag, value); err != nil {
			return usagef("$%s: %w", variable, err)
		}
	}
	return nil
}

func (o *bridgeOptions) run(cmd *cobra.Command, _ []string) error {
	return bridgerun.Run(cmd.Context(), o.config, notes(cmd))
}
