/*
 * The Exclusive gate (ipc/internal/gate): one owner and two outsiders.
 *
 * Promise: one of them is inside at a time, each sees what the last one wrote,
 * and all get through.
 *
 * The owner's stores are plain, so they wait in a store buffer and reach memory
 * in order, at any later time. Everyone else uses atomic operations.
 */

#define PASSES 3
#define BUSY 0
#define DATA 1 /* what the gate guards: a count of passes */

byte memory[2];
bool request, mu;
chan buffer = [3 * PASSES] of { bit, byte };
byte ownView[2], buffered[2]; /* the owner reads its own buffered stores */
byte inside, passes;          /* for the assertions only */

#define ownLoad(word) (buffered[word] -> ownView[word] : memory[word])

inline ownStore(word, value) {
	d_step { ownView[word] = value; buffered[word]++; buffer!word, ownView[word] }
}

inline lock() { atomic { !mu -> mu = true } }
#define arrive(data) d_step { assert(inside == 0 && data == passes); inside++; passes++ }

active proctype StoreBuffer() {
	bit word;
end:	do
	:: d_step { buffer?word, memory[word]; buffered[word]--; word = 0 }
	od
}

active proctype Owner() {
	byte pass;
	for (pass : 1 .. PASSES) {
		ownStore(BUSY, 1);                    /* Gate.Enter */
		if
		:: request ->
#ifndef WITHOUT_STANDING_BACK
			ownStore(BUSY, 0);            /* Gate.queue */
#endif
			empty(buffer);                /* a mutex is a full barrier */
			lock()
		:: else
		fi;

		arrive(ownLoad(DATA));
		ownStore(DATA, passes);
		inside--;

		if                                    /* Gate.Leave */
		:: ownLoad(BUSY) -> ownStore(BUSY, 0)
		:: else -> empty(buffer); mu = false
		fi
	}
}

active [2] proctype Outsider() {
	lock();                                       /* Gate.Lock */
	request = true;
#ifndef WITHOUT_MEMBARRIER
	empty(buffer);                                /* membarrier */
#endif
	memory[BUSY] == 0;

	arrive(memory[DATA]);
	memory[DATA] = passes;
	inside--;

	request = false;                              /* Gate.Unlock */
	mu = false
}
