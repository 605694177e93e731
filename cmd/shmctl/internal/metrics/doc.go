// Package metrics does the work of "shmctl metrics": it gives a domain's counts to
// Prometheus. [Write] prints them once, and [Serve] answers scrapes over HTTP.
//
// Nothing is kept between scrapes. Each takes a new snapshot, and the tables in
// definitions.go say which metrics come from it.
package metrics
