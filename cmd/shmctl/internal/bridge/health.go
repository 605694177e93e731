package bridge

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/healthreport"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// A tensor publisher reports its clock's health under a verbatim key. Two of a
// report's fields mean nothing on another machine. Its time, from the monotonic
// clock, crosses as Unix time, and the Source of its tensors as their flow's birth.

func isHealthReport(encoding string, payload []byte) bool {
	return encoding == healthreport.Encoding && len(payload) == healthreport.Bytes
}

// exportReport rewrites a report in place for the wire, and keeps a copy for importers
// that start later.
func (e *exporter) exportReport(ctx context.Context, f *outFlow, report []byte) {
	e.clock.toUnix(report)
	if f.tensors == nil {
		f.tensors = e.tensorsOfReport(f, report)
		e.announceTensors(ctx, f)
	}
	if f.tensors != nil {
		littleEndian.PutUint64(report[healthreport.SourceAt:], f.tensors.stamp.flow.birth)
	}
	f.lastReport = slices.Clone(report)
}

// tensorsOfReport returns the flow that a report of f is about. It returns nil if the
// report is about none, or the bridge does not export those tensors.
func (e *exporter) tensorsOfReport(f *outFlow, report []byte) *outFlow {
	key, isHealthKey := strings.CutSuffix(f.key, healthreport.Suffix)
	if !isHealthKey || report[healthreport.ReportedAt] == 0 {
		return nil
	}
	if !slices.ContainsFunc(e.config.Out, func(expr string) bool { return keyexpr.Intersects(expr, key) }) {
		return nil
	}
	source := ipc.Source(littleEndian.Uint64(report[healthreport.SourceAt:]))
	return e.flows.get(sourceKey{source, key})
}

// announceTensors makes sure that importers know the flow that f's reports name, if any.
func (e *exporter) announceTensors(ctx context.Context, f *outFlow) {
	if f.tensors != nil {
		e.sendControl(ctx, f.tensors, eventAlive)
	}
}

// repeatReport sends f's last report again under its old number, so that only the
// importers that missed it take it.
func (e *exporter) repeatReport(ctx context.Context, f *outFlow) {
	e.announceTensors(ctx, f)
	env := envelope{encoding: healthreport.Encoding}
	m := &message{flow: f, subject: f.controlSubject, stamp: f.stamp, header: env.header(), data: f.lastReport}
	m.stamp.number--
	m.stamp.flags |= flagRepeat
	_ = e.sender.send(ctx, m) // the next heartbeat sends it again
}

// importReport rewrites a report in place for this machine. Its source becomes the
// tensors' proxy, which is declared early if need be.
func (im *importer) importReport(f *inFlow, report []byte) {
	im.clock.toMachine(report)
	birth := littleEndian.Uint64(report[healthreport.SourceAt:])
	tensors := im.flows.byID[flowID{f.id.origin, birth}]
	if tensors == nil || !tensors.wanted || tensors.ended {
		return
	}
	if proxy := im.republisher.proxyFor(tensors, tensor.Encoding); proxy != nil {
		littleEndian.PutUint64(report[healthreport.SourceAt:], uint64(proxy.Source()))
	}
}

// clockOffset is Unix time less the machine's monotonic time, in nanoseconds.
type clockOffset int64

// current returns the offset. That changes only when the wall clock is set, so that
// jitter between the readings of the two clocks cannot reorder reports.
func (o *clockOffset) current() int64 {
	measured := time.Now().UnixNano() - clock.Machine()
	if time.Duration(measured-int64(*o)).Abs() > time.Second {
		*o = clockOffset(measured)
	}
	return int64(*o)
}

// toUnix changes a report's time from the machine's clock to Unix time.
func (o *clockOffset) toUnix(report []byte) {
	field := report[healthreport.TimeAt:]
	littleEndian.PutUint64(field, littleEndian.Uint64(field)+uint64(o.current()))
}

// toMachine changes a report's time from Unix time to the machine's clock.
func (o *clockOffset) toMachine(report []byte) {
	field := report[healthreport.TimeAt:]
	machine := int64(littleEndian.Uint64(field)) - o.current()
	machine = min(machine, clock.Machine()) // a time in the future would hide later reports
	machine = max(machine, 0)               // a subscriber takes a negative one for an outdated report
	littleEndian.PutUint64(field, uint64(machine))
}
