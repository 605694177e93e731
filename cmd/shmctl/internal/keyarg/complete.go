package keyarg

import (
	"context"
	"slices"
	"strings"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Complete returns, in order, the concrete keys with this prefix that the live sessions
// of a domain have declared. It asks no session, so a stopped one does not hold up the shell.
func Complete(ctx context.Context, dir, prefix string) ([]string, error) {
	snapshot, err := ipc.Inspect(ctx, ipc.InspectConfig{Dir: dir, DeclarationsOnly: true})
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, publisher := range snapshot.Publishers {
		keys = append(keys, publisher.Key)
	}
	for _, subscriber := range snapshot.Subscribers {
		keys = append(keys, subscriber.Keys...)
	}
	keys = slices.DeleteFunc(keys, func(key string) bool {
		return !strings.HasPrefix(key, prefix) || !keyexpr.IsConcrete(key) || !isPlainWord(key)
	})
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

// isPlainWord reports whether a key can stand unquoted on a command line, and is not
// taken for a flag. Not every shell quotes the completions that it inserts.
func isPlainWord(key string) bool {
	const shellSyntax = " !\"$&'();<>[\\]`{|}~"
	return key[0] != '-' && !strings.ContainsAny(key, shellSyntax) && !strings.ContainsFunc(key, render.IsUnsafe)
}
