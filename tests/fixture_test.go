package tests

import (
	"context"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
)

// fixture adds to [ipctest.Fixture] the steps that only this package's tests take.
type fixture struct {
	*ipctest.Fixture
	ctx context.Context // for annex_test.go
}

// newFixture returns a fixture that fails the test if it leaks.
func newFixture(t *testing.T) *fixture { return &fixture{ipctest.New(t), t.Context()} }

// newParallelFixture makes the test parallel, which rules out the leak check.
func newParallelFixture(t *testing.T) *fixture { return &fixture{ipctest.NewParallel(t), t.Context()} }
