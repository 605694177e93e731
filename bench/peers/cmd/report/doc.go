// Command report turns performance.json into the tables of performance.md and
// the charts beside it. With -print it shows any run in the terminal instead.
//
// The page marks each generated section with "<!-- begin NAME -->" and
// "<!-- end NAME -->", and the text outside the markers is left alone.
//
// Most figures are grouped in bands by the floor at which they were taken, which
// is the time for a cache line to cross between the two CPUs; ../../README.md
// has the method. run.go looks figures up, tables.go and comparisons.go lay them
// out, charts.go draws them, and format.go writes their units.
package main
