// Package tests checks package ipc from outside, through its public API and
// with real child processes.
package tests

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testproc"
)

var roles = testproc.Roles{}

// role registers a program for testproc.Start, and returns its name. Call it
// from a package-level declaration, beside the tests that use the role:
//
//	var echo = role("echo", func(p *testproc.Parent) error { ... })
func role(name string, run func(*testproc.Parent) error) string {
	if roles[name] != nil {
		panic("two roles are named " + name)
	}
	roles[name] = run
	return name
}

func TestMain(m *testing.M) { testproc.Main(m, roles) }
