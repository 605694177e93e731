package fifo

import "github.com/samepage-ipc/samepage/internal/spsc"

// Appender commits entries with plain stores and no checks, for a producer that wakes
// its consumer by other means. That consumer must neither block in Pop nor seal.
// Nothing may be staged, and the caller must know from [Producer.Len] that there is room.
type Appender[T any] = spsc.Appender[T]

// Appender returns that view of the producer.
func (p *Producer[T]) Appender() Appender[T] { return spsc.NewAppender[T](&p.w) }

// Taker reads entries in place, by position. Its Skip removes them with a plain store, for
// a producer that neither blocks in Push nor repeats entries.
type Taker[T any] = spsc.Taker[T]

// Taker returns that view of the consumer.
func (c *Consumer[T]) Taker() Taker[T] { return spsc.NewTaker[T](&c.r) }
