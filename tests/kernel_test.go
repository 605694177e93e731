package tests

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// onOldKernel declares a fixed pool where MADV_POPULATE_WRITE is unknown, as it is before Linux 5.14.
var onOldKernel = testkit.Role("on-old-kernel", func(p *testkit.Parent) error {
	const (
		load, jumpIfEqual = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ
		thirdArgument     = 32 // in struct seccomp_data
	)
	err := installFilter([]unix.SockFilter{
		{Code: load, K: 0},
		{Code: jumpIfEqual, K: unix.SYS_MADVISE, Jf: 3},
		{Code: load, K: thirdArgument},
		{Code: jumpIfEqual, K: unix.MADV_POPULATE_WRITE, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EINVAL)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	})
	if p.Send(err); err != nil {
		return nil
	}
	p.Send(testkit.ErrOf(ipctest.Join(p).DeclarePublisher("k", ipc.PublisherConfig{Slots: 8, SlotBytes: mib})))
	p.ReadLine()
	return nil
})

func TestAFixedPoolIsTouchedOnAnOldKernel(t *testing.T) {
	testkit.SkipIfEmulated(t, "it has no seccomp")
	f := newFixture(t)
	child := f.Start(onOldKernel)
	if answer := child.ReadLine(); answer != "<nil>" {
		t.Skip(noSeccomp, ": ", answer)
	}
	child.Expect("<nil>")
	pool := testkit.Must(ipc.Inspect(f.Ctx, ipc.InspectConfig{Dir: f.Dir})).Publishers[0].Pool
	testkit.Equal(t, "all slots are resident", pool.Resident >= 8*mib, true)
}
