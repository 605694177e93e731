// Package ipctest is the part of the test kit that needs package ipc.
//
// A [Fixture] gives a test a private domain, and closes what the test opens in it:
//
//	func TestHello(t *testing.T) {
//		f := ipctest.New(t)
//		sub := f.Subscriber("greeting", ipctest.FIFO(1))
//		pub := f.Publisher("greeting", ipc.PublisherConfig{})
//		f.Put(pub, "hello", 1)
//		f.Expect(sub, "hello")
//	}
//
// [Fixture.Start] runs a child process, which enters the same domain with [Join].
// A package whose tests need more embeds the fixture in a type of its own.
//
// [Send] and [Consume] pass streams of messages in which every byte is checked.
package ipctest
