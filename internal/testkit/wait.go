package testkit

import (
	"context"
	"testing"
	"time"
)

// Patience bounds every wait. Only a failing test should ever use it up.
const Patience = 60 * time.Second

// Context returns a context that ends with the test, or after [Patience].
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually polls until cond holds, and fails the test if it never does.
func Eventually(t testing.TB, cond func() bool) {
	t.Helper()
	if !poll(cond) {
		t.Fatalf("the condition is still false after %v", Patience)
	}
}

func poll(cond func() bool) bool {
	for deadline := time.Now().Add(Patience); !cond(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
