package keyarg

import (
	"fmt"
	"strings"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
	"github.com/samepage-ipc/samepage/ipc/mq"
)

// IsTopic reports whether an argument is an mq topic or pattern. A key never starts
// with a slash.
func IsTopic(arg string) bool { return strings.HasPrefix(arg, "/") }

// Key returns the concrete key that an argument names.
func Key(arg string) (string, error) {
	if !IsTopic(arg) {
		return arg, keyexpr.ValidateKey(arg)
	}
	key, err := mq.Key(arg)
	if err == nil && !keyexpr.IsConcrete(key) {
		err = fmt.Errorf("the topic %q has a wildcard level, which only sub takes", arg)
	}
	return key, err
}

// KeyExpr returns the canonical key expression that an argument names.
func KeyExpr(arg string) (string, error) {
	if IsTopic(arg) {
		return mq.Key(arg)
	}
	return keyexpr.Canonize(arg)
}

// KeyExprs applies [KeyExpr] to each argument.
func KeyExprs(args []string) (exprs []string, err error) {
	for _, arg := range args {
		expr, err := KeyExpr(arg)
		if err != nil {
			return nil, err
		}
		exprs = append(exprs, expr)
	}
	return exprs, nil
}
