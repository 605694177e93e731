package pool_test

import (
	"fmt"
	"log"

	"github.com/samepage-ipc/samepage/pool"
	"github.com/samepage-ipc/samepage/shm"
)

func Example() {
	segment, err := shm.New(shm.Format{Name: "messages", Version: 1}, 1<<20, shm.ReadOnly)
	if err != nil {
		log.Fatal(err)
	}
	p, err := pool.New(segment.Bytes())
	if err != nil {
		log.Fatal(err)
	}

	loan, err := p.Loan(100)
	if err != nil {
		log.Fatal(err)
	}
	loan.Truncate(copy(loan.Bytes(), "hello"))
	buffer := loan.Share()

	// The offset and length are all that another process needs.
	fmt.Printf("%s\n", segment.Bytes()[buffer.Offset():][:buffer.Len()])
	fmt.Println("in use:", p.InUse())
	buffer.Release()
	fmt.Println("in use:", p.InUse())

	_ = segment.Close()
	// Output:
	// hello
	// in use: 128
	// in use: 0
}
