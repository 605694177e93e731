// Package render formats what shmctl shows: lines, tables, numbers and JSON for
// standard output, and notes for standard error.
//
// Keys, names and payloads come from other programs, and may hold characters that
// command a terminal. [Page.Linef], [Table], [WriteJSON] and [Notes] escape all the
// text that they are given. Any other output must go through [Escape] or [EscapeJSON].
package render
