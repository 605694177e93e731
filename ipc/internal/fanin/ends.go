package fanin

// Cause is why a publisher has gone. Its values are those of ipc.Cause.
type Cause uint8

// The causes.
const (
	Ended Cause = iota + 1
	Closed
	Died
)

// End says that a publisher has gone.
type End struct {
	Key    string
	Source uint64
	Cause  Cause
}

// Ends is the ends that the user has yet to receive, oldest first. While there are any,
// [Queue.Take] says AtEnd.
type Ends struct {
	queue   *Queue
	pending []End
}

// Add queues an end, if the subscriber reports them.
func (es *Ends) Add(end End) {
	if es.queue.config.ReportEnds {
		es.pending = append(es.pending, end)
		es.queue.updateOnlyLane()
	}
}

// Len returns how many ends wait.
func (es *Ends) Len() int { return len(es.pending) }

// Next removes and returns the oldest end. There must be one.
func (es *Ends) Next() End {
	end := es.pending[0]
	es.pending = es.pending[1:]
	es.queue.updateOnlyLane()
	return end
}
