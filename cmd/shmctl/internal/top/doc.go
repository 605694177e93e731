// Package top does the work of "shmctl top".
//
// Two snapshots give a row for each endpoint, with its rates between them (row.go). A
// list filters and sorts the rows, and has the cursor (list.go, order.go). [Run] shows
// that list on a terminal as a Bubble Tea program, whose model takes the snapshots and
// the keys (model.go), and whose view draws the screen (view.go). [Measure] makes the
// rows once, for output that is not a terminal.
package top
