package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/samepage-ipc/samepage/internal/healthreport"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Defaults for Config.
const (
	DefaultPrefix      = "samepage"
	DefaultQueue       = 16384
	DefaultMemory      = 256 << 20
	DefaultStreamBytes = 1 << 30
	DefaultPatience    = 2 * time.Second
)

// HeapFloor is how many bytes of garbage a bridge's process should allow between collections.
const HeapFloor = 32 << 20

// Config configures a bridge. It needs a Server.URL, and Out or In.
type Config struct {
	Dir     string   // the domain
	Out, In []string // key expressions
	Server  Server
	Prefix  string // starts every subject

	// HeaderStamps puts every stamp in a header. That is slower than the reply
	// subject, but a stream does not store reply subjects.
	HeaderStamps bool
	// Lossless goes through a JetStream stream, and makes publishers wait.
	Lossless bool
	// Name lets a lossless bridge go on from where the last of that name stopped.
	Name string
	// StreamBytes is the size of the stream, if this bridge has to create it.
	StreamBytes int

	// Queue is how many local samples may wait to go out.
	Queue int
	// Memory bounds, each on its own, the messages that wait to come in, the samples
	// being reassembled, and each proxy's pool.
	Memory int
	// Patience is the --patience flag: how long a bridge that is not lossless waits
	// for a full local subscriber, or for a GPU.
	Patience time.Duration
	Logger   *slog.Logger

	// Only tests set these.
	heartbeat           time.Duration // between messages from an idle flow
	maxMissedHeartbeats int           // after which an importer closes a flow's proxy
}

const (
	defaultHeartbeat           = 2 * time.Second
	defaultMaxMissedHeartbeats = 10
	// losslessMaxMissedHeartbeats is higher, since a lossless exporter that is cut
	// off still has all its samples.
	losslessMaxMissedHeartbeats = 150

	// maxNameBytes bounds Config.Prefix and Config.Name.
	maxNameBytes = 128
)

var (
	prefixSyntax = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)
	nameSyntax   = regexp.MustCompile(`^[\w-]*$`)
)

// Check returns what is wrong with the configuration, if anything.
func (c Config) Check() error {
	_, err := c.resolve()
	return err
}

// resolve fills in the defaults, checks the result, and expands the key expressions.
func (c Config) resolve() (_ Config, err error) {
	c.setDefaults()
	if err := c.checkSettings(); err != nil {
		return c, err
	}
	c.Out, err = withHealthKeys(c.Out)
	if err != nil {
		return c, err
	}
	c.In, err = withHealthKeys(c.In)
	if err != nil {
		return c, err
	}
	return c, c.Server.check()
}

func (c *Config) setDefaults() {
	c.Prefix = cmp.Or(c.Prefix, DefaultPrefix)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Queue = cmp.Or(c.Queue, DefaultQueue)
	c.Memory = cmp.Or(c.Memory, DefaultMemory)
	c.StreamBytes = cmp.Or(c.StreamBytes, DefaultStreamBytes)
	c.Patience = cmp.Or(c.Patience, DefaultPatience)
	c.heartbeat = cmp.Or(c.heartbeat, defaultHeartbeat)
	if c.Lossless {
		c.maxMissedHeartbeats = cmp.Or(c.maxMissedHeartbeats, losslessMaxMissedHeartbeats)
	} else {
		c.maxMissedHeartbeats = cmp.Or(c.maxMissedHeartbeats, defaultMaxMissedHeartbeats)
	}
}

func (c *Config) checkSettings() error {
	switch {
	case len(c.Out)+len(c.In) == 0:
		return errors.New("nothing to carry; give a key expression to go out, in or both ways")
	case !prefixSyntax.MatchString(c.Prefix) || len(c.Prefix) > maxNameBytes:
		return fmt.Errorf("the prefix %q must be words of letters, digits, _ and -, joined by dots, in at most %d bytes", c.Prefix, maxNameBytes)
	case !nameSyntax.MatchString(c.Name) || len(c.Name) > maxNameBytes:
		return fmt.Errorf("the name %q must be at most %d letters, digits, _ and -", c.Name, maxNameBytes)
	case c.Name != "" && !c.Lossless:
		return errors.New("a name is only of use to a lossless bridge")
	case c.Memory < 0 || c.Memory > ipc.MaxPoolBytes:
		return fmt.Errorf("the memory bound must be from 1 to %d bytes", ipc.MaxPoolBytes)
	case c.Patience < 0:
		return fmt.Errorf("the patience is %v, and must not be negative", c.Patience)
	}
	return nil
}

// resumable reports whether a later bridge of the same name receives again whatever
// this one has not acknowledged.
func (c *Config) resumable() bool { return c.Name != "" }

// withHealthKeys canonizes expressions and adds their health keys, which no wildcard matches.
func withHealthKeys(exprs []string) ([]string, error) {
	var all []string
	for _, given := range exprs {
		expr, err := keyexpr.Canonize(given)
		if err != nil {
			return nil, err
		}
		all = append(all, expr)
		if !strings.HasSuffix(expr, healthreport.Suffix) && len(expr+healthreport.Suffix) <= keyexpr.MaxLen {
			all = append(all, expr+healthreport.Suffix)
		}
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}
