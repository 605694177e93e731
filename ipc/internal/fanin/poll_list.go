package fanin

import "time"

// pollBudget is about how many polls cost as much as arming a link and being flagged. The links in
// the poll list share it, and one that uses up its share without bringing anything is armed.
const pollBudget = 256

// pollList is the links that the merger looks at for each sample. All others are armed: their
// publishers raise a flag at their next push, so idle ones cost nothing.
type pollList struct {
	links []*Link
	// recheckWithin is how soon to look again at the unfenced links that have been armed, or zero.
	recheckWithin time.Duration
}

// add has a link polled, with a full share of the budget.
func (p *pollList) add(l *Link) {
	l.idlePolls = 0
	if !l.polled {
		l.polled = true
		p.links = append(p.links, l)
	}
}

// removeAt replaces the ith link with the last.
func (p *pollList) removeAt(i int) {
	last := len(p.links) - 1
	p.links[i] = p.links[last]
	p.links[last] = nil
	p.links = p.links[:last]
}

// arm asks a link's publisher for a flag, and reports whether it is certain to raise one.
func (p *pollList) arm(l *Link) (certain bool) {
	within := l.receiver.Arm()
	if within != 0 && (p.recheckWithin == 0 || within < p.recheckWithin) {
		p.recheckWithin = within
	}
	return within == 0
}
