// Command samepage is the harness for samepage's public API.
// bench/peers/README.md describes its line protocol and its loops.
//
// Its variant is "default", "exclusive", or a number of default subscribers.
package main
