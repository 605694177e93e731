// Package tests checks package ipc from outside, through its public API and
// with real child processes.
package tests

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

var roles = testkit.Roles{}

// role registers a program for testkit.Start, and returns its name. Call it
// from a package-level declaration, beside the tests that use the role:
//
//	var echo = role("echo", func(p *testkit.Parent) error { ... })
func role(name string, run func(*testkit.Parent) error) string {
	if roles[name] != nil {
		panic("two roles are named " + name)
	}
	roles[name] = run
	return name
}

func TestMain(m *testing.M) { testkit.Main(m, roles) }
