// Package testproc runs parts of a test in real child processes.
//
// A test binary hands its roles to [Main], and [Start] runs the same binary
// again as one of them. The two talk in lines, over the child's standard input
// and output:
//
//	func TestMain(m *testing.M) {
//		testproc.Main(m, testproc.Roles{"echo": func(p *testproc.Parent) error {
//			p.Send(p.ReadLine())
//			return nil
//		}})
//	}
//
//	func TestEcho(t *testing.T) {
//		child := testproc.Start(t, "echo")
//		child.Send("hello", 1)
//		child.Expect("hello 1")
//		child.Finish()
//	}
//
// A child is killed when its test ends or its parent dies. If the environment
// variable SAMEPAGE_TEST_EXEC names an emulator, such as qemu-aarch64, children
// are started through it.
package testproc
