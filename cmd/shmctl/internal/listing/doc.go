// Package listing writes the text of "shmctl ls" and "shmctl inspect".
//
// [Overview] gives each session and endpoint of a snapshot one line. [Details] shows
// the pool, links and lanes of each publisher, and [Segment] the header of a named segment.
package listing
