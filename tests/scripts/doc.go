// Package scripts runs shmctl through the testscript files in testdata.
//
// It is a module of its own, so that the root module need not require testscript. Go's
// test cache does not see a change to shmctl from here, so run it with -count 1.
package scripts
