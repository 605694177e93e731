package main

import (
	"strings"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
	"github.com/samepage-ipc/samepage/ipc/mq"
)

// isTopic tells an mq topic or pattern from a key, which never starts with a slash.
func isTopic(arg string) bool { return strings.HasPrefix(arg, "/") }

// publishedKey returns the key that pub's argument names.
func publishedKey(arg string) (string, error) {
	if !isTopic(arg) {
		return arg, keyexpr.ValidateKey(arg)
	}
	key, err := mq.Key(arg)
	if err == nil && !keyexpr.IsConcrete(key) {
		err = usagef("the topic %q has a wildcard level, which only sub takes", arg)
	}
	return key, err
}

// subscribedKeyExpr returns the key expression that sub's argument names.
func subscribedKeyExpr(arg string) (string, error) {
	if isTopic(arg) {
		return mq.Key(arg)
	}
	return keyexpr.Canonize(arg)
}
