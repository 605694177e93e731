// Package graph does the work of "shmctl graph". [New] turns a snapshot into sessions,
// nodes and edges, which can be written as Graphviz DOT, as Mermaid or as JSON.
package graph
