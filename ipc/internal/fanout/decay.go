package fanout

import "github.com/samepage-ipc/samepage/internal/slab"

// Decay gives the pages that a publisher has stopped using back to the kernel. It runs, on
// the publisher's timer, only while the arena has more resident pages than a steady stream needs.
type Decay struct {
	running bool

	config  *Config
	store   *sampleStore
	history *history
	links   *Links
	writer  *Writer
}

// startIfNeeded starts the timer if more pages are resident than a stream of loans of a size needs.
func (d *Decay) startIfNeeded(size int) {
	if d.running {
		return
	}
	resident := d.store.arena.Resident()
	if resident > slab.DecayFloor(0) && resident > d.permanentBytes()+slab.DecayFloor(slab.WholePages(size)) {
		d.running = true
		d.config.StartDecay()
	}
}

// permanentBytes returns how much of the arena will stay in use: the dictionary, and history once it is repacked.
func (d *Decay) permanentBytes() int {
	bytes := d.store.chunks.InUse()
	for _, pool := range []*slab.Pool{d.store.payloads, d.store.envelopes} {
		pinned, needed := d.history.usage(pool)
		bytes += min(pinned, 2*needed)
	}
	return bytes
}

// Step ends a period, and frees the pages that have been unused for two. It reports whether to call it again.
func (d *Decay) Step() (again bool) {
	d.writer.closeRun()
	d.links.reclaim()
	for _, pool := range []*slab.Pool{d.store.payloads, d.store.envelopes} {
		if d.history.isScattered(pool) {
			d.history.repack(pool)
		}
	}
	d.running = d.store.arena.Decay(d.permanentBytes())
	return d.running
}
