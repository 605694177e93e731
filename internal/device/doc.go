// Package device is what package ipc offers to a layer whose payloads a device writes, or that lie
// in a device's own memory, as package tensor's do on a GPU. Package ipc itself knows nothing of GPUs.
//
// Such a layer can send descriptors with each link ([Options]), keep a buffer reserved after its
// loan has ended ([Hooks]), and tie state of its own to the life of a pool in one process ([Mapping]).
package device
