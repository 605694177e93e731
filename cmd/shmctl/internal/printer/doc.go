// Package printer writes samples to standard output, for "shmctl sub" and "shmctl call".
//
// A [Printer] has one [Format], which it applies to every sample. In the text and JSON
// formats, a tensor is shown by its layout and metadata in place of its bytes.
//
// Output goes through a bufio.Writer, which keeps its first error. So only the last
// write of each sample is checked.
package printer
