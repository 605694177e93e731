package ring

import "github.com/samepage-ipc/samepage/internal/spsc"

// Appender commits entries with plain stores and no checks, for a producer that wakes
// its consumer by other means. That consumer must neither block in Pop nor seal.
// Nothing may be staged, and [Producer.Trim] must follow whatever may exceed the capacity,
// which is at most [MaxBatch] entries at once.
type Appender[T any] = spsc.Appender[T]

// Appender returns that view of the producer.
func (p *Producer[T]) Appender() Appender[T] { return spsc.NewAppender[T](&p.w) }

// Taker reads entries in place, by position. Trust them only once its TrySkip succeeds.
// After a failure, [Consumer.Peek] moves on to the entries that are left.
type Taker[T any] = spsc.Taker[T]

// Taker returns that view of the consumer.
func (c *Consumer[T]) Taker() Taker[T] { return spsc.NewTaker[T](&c.r) }
