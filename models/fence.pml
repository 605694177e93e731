/*
 * One slot of a GPU pool, lent twice: a producer's two streams, two consumers' streams,
 * and the rescue that follows the producer's death (packages tensor and fence).
 *
 * Promise: a tensor that Sample.Err calls whole was whole when the consumer's stream
 * read it, and no stream waits for ever.
 *
 * The producer may die at any step, and its GPU may go on for any time after the
 * notice. One consumer may die in the middle of its rescue. Delivery and release are
 * reduced to a counter each.
 */

#define ROUNDS 2
#define CONSUMERS 2

byte committed, written, abandoned; /* the fence */
byte contents;                      /* the generation whose bytes fill the slot, or 0 while they are torn */
byte enqueued, emitted;
byte holders;
bool dead;

#define or_die(step) if :: step :: dead = true; goto stop fi

active proctype Producer() {
	byte generation;
	for (generation : 1 .. ROUNDS) {
#ifdef WITHOUT_RESERVING
		or_die(holders == 0);
#else
		or_die(holders == 0 && written >= committed); /* Publisher.Loan, after gpuPool.reclaim */
#endif
		or_die(committed = generation);               /* Fence.Commit */
		or_die(enqueued = generation);                /* Device.Write */
		or_die(atomic { holders = CONSUMERS; emitted = generation })
	};
	dead = true;
stop:	skip
}

/* Each round has a stream of its own, so nothing else orders the two writes. */
active [ROUNDS] proctype Stream() {
	byte generation = _pid;
	if :: enqueued >= generation :: dead -> goto stop fi;
	if :: contents = 0 :: dead -> goto stop fi;
	if :: contents = generation :: dead -> goto stop fi;
	if :: written = generation :: dead fi;
stop:	skip
}

active [CONSUMERS] proctype Consumer() {
	byte generation, seen;
	for (generation : 1 .. ROUNDS) {
		if :: emitted >= generation :: dead && emitted < generation -> break fi;
		if
		:: true ->
			written >= generation;                      /* Sample.Wait */
#ifdef WITHOUT_RELEASING_AFTER
			holders--;
			seen = contents;
#else
			seen = contents;
			holders--;
#endif
			assert(abandoned == generation || seen == generation) /* Fence.State */
		:: holders--                                    /* released unread */
		fi
	}
}

#ifndef WITHOUT_RESCUE
active [CONSUMERS] proctype Rescuer() {                     /* Table.Abandon */
	byte generation;
	dead;                                               /* fence.WatchLiveness */
	generation = committed;
	if
	:: written < generation ->
#ifdef WITHOUT_MARKING_FIRST
		written = generation;
		abandoned = generation
#else
		abandoned = generation;
		if :: written = generation :: _pid % 2 == 0 fi
#endif
	:: else
	fi
}
#endif
