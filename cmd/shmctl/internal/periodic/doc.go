// Package periodic repeats a function in the background, for the progress and the
// losses that a command reports while it works.
package periodic
