// Package testkit runs parts of a test in real child processes.
//
// A test binary hands its roles to [Main], and [Start] runs the same binary
// again as one of them. The two talk in lines, over the child's standard input
// and output:
//
//	func TestMain(m *testing.M) {
//		testkit.Main(m, testkit.Roles{"echo": func(p *testkit.Parent) error {
//			p.Send(p.ReadLine())
//			return nil
//		}})
//	}
//
//	func TestEcho(t *testing.T) {
//		child := testkit.Start(t, "echo")
//		child.Send("hello", 1)
//		child.Expect("hello 1")
//		child.Finish()
//	}
//
// A child is killed when its test ends or its parent dies. If the environment
// variable SAMEPAGE_TEST_EXEC names an emulator, such as qemu-aarch64, children
// are started through it.
package testkit
