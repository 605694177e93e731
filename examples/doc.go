// Package examples holds the tests of the example programs in the directories
// below it, and of the programs in docs/tutorial.md.
//
//   - publisher and subscriber are the smallest pair that talks.
//   - frames streams 1080p frames to a second process, and prints the rate and the latency.
//   - pipeline shares tensors among a camera, a slow detector and a lossless recorder.
//   - camera sends tensors from Go to a Python program.
package examples
