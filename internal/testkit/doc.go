// Package testkit has what the tests of every package share: assertions such as
// [OK] and [Equal], bounded waits such as [Eventually] and [Blocked], a captured
// [Log], the leak check [NoLeaks], and real child processes.
//
// It does not import package ipc, so that the packages beneath ipc can use it.
// Package ipctest adds the fixture for tests that open sessions, and package
// oracle checks delivery while processes are being killed.
//
// # Child processes
//
// A [Role] is a program that a test binary can run in place of its tests. [Start]
// runs the same binary again as one of them. The two talk in lines, over the
// child's standard input and output:
//
//	func TestMain(m *testing.M) { testkit.Main(m, nil) }
//
//	var echo = testkit.Role("echo", func(p *testkit.Parent) error {
//		p.Send(p.ReadLine())
//		return nil
//	})
//
//	func TestEcho(t *testing.T) {
//		child := testkit.Start(t, echo)
//		child.Send("hello", 1)
//		child.Expect("hello 1")
//		child.Finish()
//	}
//
// A child is killed when its test ends or its parent dies. If the environment
// variable SAMEPAGE_TEST_EXEC names an emulator, such as qemu-aarch64, children
// are started through it.
package testkit
