package cuda_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
	"github.com/samepage-ipc/samepage/ipc/tensor/cuda"
)

// child obeys commands, each a word and perhaps a number.
type child struct{ *testkit.Child }

func (f *fixture) startProducer(memory tensor.Memory, slots, slotBytes int) child {
	c := child{f.domain.Start("producer", int(memory), slots, slotBytes)}
	c.Expect("done")
	return c
}

func (f *fixture) startConsumer(env ...string) child {
	c := child{f.domain.StartWith(testkit.Options{Env: env}, "consumer")}
	c.Expect("done")
	return c
}

func (c child) do(commands ...string) {
	for _, command := range commands {
		c.Send(command)
		c.Expect("done")
	}
}

func obey(p *testkit.Parent, commands map[string]func(n int)) error {
	for {
		p.Send("done")
		name, number, _ := strings.Cut(p.ReadLine(), " ")
		if name == "exit" {
			return nil
		}
		n, _ := strconv.Atoi(number)
		commands[name](n)
	}
}

func producer(p *testkit.Parent) error {
	s := newStation(context.Background(), ipctest.JoinWith(p, ipc.Config{Logger: slog.New(slog.DiscardHandler)}))
	pub := testkit.Must(tensor.DeclarePublisher(s.session, key, tensor.PublisherConfig{
		Memory: tensor.Memory(p.Int(1)), Slots: p.Int(2), SlotBytes: p.Int(3),
	}))
	var (
		letGo func()
		last  tensor.Tensor
	)
	awaitClosing := func() {
		for !errors.Is(pub.UpdateConnections(), ipc.ErrClosed) {
		}
	}
	closeWhileHeld := func(close func() error) {
		go func() {
			awaitClosing()
			time.Sleep(moment)
			letGo()
		}()
		check(close())
	}
	return obey(p, map[string]func(int){
		"hold": func(int) { letGo = s.brakes.Hold(s.gpu, s.stream) },
		"go":   func(int) { letGo() },
		"emit": func(word int) { last = s.emit(pub, uint32(word)) },
		"scribble": func(word int) { // breaks the rules, to show that a consumer has the very same memory
			check(s.gpu.Fill(s.stream, cuda.Address(last), uint32(word), words))
			check(s.gpu.Synchronize(s.stream))
		},
		"sync": func(int) { check(pub.Sync(s.ctx)) },
		"exec": func(int) { check(syscall.Exec("/bin/sh", []string{"sh", "-c", "echo done; read line"}, nil)) },
		"leave": func(int) { // without the wait for its stream
			go func() { check(s.session.Close()) }()
			awaitClosing()
		},
		"quit":   func(int) { closeWhileHeld(s.session.Close) },
		"end":    func(int) { closeWhileHeld(pub.End) },
		"close":  func(int) { closeWhileHeld(pub.Close) },
		"fault":  func(int) { check(s.gpu.Fill(s.stream, s.scratch+frameBytes/2, 0, words)) }, // past its end
		"loan":   func(int) { p.Send(errors.Is(testkit.ErrOf(pub.Loan(frame)), tensor.ErrAbandoned)) },
		"stream": func(frames int) { streamLate(s, pub, frames) },
		"echo":   func(int) { echo(s, pub) },
	})
}

func consumer(p *testkit.Parent) error {
	session := ipctest.Join(p)
	sub := testkit.Must(tensor.DeclareSubscriber(session, key, tensor.SubscriberConfig{}))
	var (
		sample tensor.Sample
		gpu    cuda.Device
	)
	return obey(p, map[string]func(int){
		"recv": func(int) {
			sample = testkit.Must(sub.Recv(context.Background()))
			gpu, _ = cuda.Open(max(sample.Device(), 0))
		},
		"describe": func(int) {
			md, err := sample.Metadata(), sample.Wait(cuda.DefaultStream)
			p.Send(sample.Layout(), md.Memory, md.FrameID, sample.Device(), sample.Tensor().DevicePtr != 0, errors.Is(err, errors.ErrUnsupported))
			p.Send(err, "/", testkit.ErrOf(tensor.Elements[uint32](sample.Tensor())))
		},
		"hold": func(int) { cuda.SharedBrakes().Hold(gpu, cuda.DefaultStream) },
		"read": func(int) {
			got := make([]byte, frameBytes)
			check(sample.Wait(cuda.DefaultStream))
			check(gpu.Download(cuda.DefaultStream, got, cuda.Address(sample.Tensor())))
			p.Send(gpu.UUID(), wordOf(got))
		},
		"view":    func(int) { p.Send(wordOf(sample.Tensor().Data)) },
		"release": func(int) { check(sample.ReleaseAfter(cuda.DefaultStream)) },
		"write": func(int) {
			err := gpu.Fill(cuda.DefaultStream, sample.Tensor().DevicePtr, 0xbad, words)
			p.Send(fmt.Sprint("refused: ", errors.Join(err, gpu.Synchronize(cuda.DefaultStream)) != nil))
		},
	})
}
