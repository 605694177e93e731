// Package describe puts the parts of a domain's snapshot into words, so that ls,
// inspect, top, graph, metrics and doctor all use the same ones.
//
// What it returns includes other programs' keys and names, and is not yet escaped.
package describe
