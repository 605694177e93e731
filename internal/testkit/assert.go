package testkit

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

// OK stops the test if err is not nil.
func OK(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// Is stops the test unless err matches want.
func Is(t testing.TB, err, want error) {
	if !errors.Is(err, want) {
		t.Helper()
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// Equal stops the test unless got equals want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	if got != want {
		t.Helper()
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Mentions checks that an error's text has all the words.
func Mentions(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("error %q does not mention %q", err, word)
		}
	}
}

// Panics stops the test unless call panics with a message that has all the words.
func Panics(t testing.TB, call func(), words ...string) {
	t.Helper()
	defer func() {
		t.Helper()
		got := recover()
		if got == nil {
			t.Fatal("the call did not panic")
		}
		Mentions(t, fmt.Errorf("panic: %v", got), words...)
	}()
	call()
}

// ErrOf returns only the error of a call that also returns a value.
func ErrOf[T any](_ T, err error) error { return err }

// CloseAtEnd returns handle, and closes it when the test ends. Close must then succeed.
func CloseAtEnd[T io.Closer](t testing.TB, handle T) T {
	t.Cleanup(func() { OK(t, handle.Close()) })
	return handle
}
