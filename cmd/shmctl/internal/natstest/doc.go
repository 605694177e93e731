// Package natstest runs a real nats-server on loopback for a test.
//
// The server is a child process. Clients reach it through a relay, which keeps
// one port through restarts and can stall the traffic.
//
// The server and the program that makes credentials are built from the module in
// the tools directory, so that the root module requires neither.
package natstest
