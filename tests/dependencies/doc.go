// Package dependencies checks what importing the library costs its users.
//
// Go raises each module that a user requires to at least the version in this
// project's root go.mod, whether or not the user's program links it. So that file
// lists no module that only tests need, and the library imports very few.
//
// It also checks the structure of the module itself: that the packages under
// internal import nothing above them, and that no type has too many methods.
package dependencies
