/*
 * The gate (internal/gate), ordinary and Exclusive. The ordinary one has two
 * users and an outsider; the Exclusive one has its owner and two outsiders.
 *
 * Promise: one of them is inside at a time, each sees what the last one wrote,
 * and all get through.
 *
 * Plain stores wait in their party's store buffer and reach memory in order, at
 * any later time. An atomic operation waits for that buffer to be empty.
 */

#define PARTIES 3
#define BUSY 0
#define DATA 1 /* what the gate guards: a count of passes */

bool exclusive;
byte memory[2];
bool request, mu;
chan buffer[PARTIES] = [12] of { bit, byte };
byte view[2 * PARTIES], buffered[2 * PARTIES]; /* a party reads its own buffered stores */
byte inside, passes;                           /* for the assertions only */

#define load(word) (buffered[2 * me + word] -> view[2 * me + word] : memory[word])
#define drained(party) (len(buffer[party]) == 0)

inline store(word, value) {
	d_step { view[2 * me + word] = value; buffered[2 * me + word]++; buffer[me]!word, view[2 * me + word] }
}

inline lock() { atomic { drained(me) && !mu -> mu = true } }
inline unlock() { atomic { drained(me) -> mu = false } }
inline endRequest() { atomic { drained(me) -> request = false }; unlock() }

inline swapBusy() {
#ifdef WITHOUT_SWAP
	won = load(BUSY) == 0;
	if :: won -> store(BUSY, 1) :: else fi
#else
	atomic { drained(me) -> won = memory[BUSY] == 0; memory[BUSY] = 1 }
#endif
}

inline work() {
	d_step { assert(inside == 0 && load(DATA) == passes); inside++; passes++; won = false };
	atomic { store(DATA, passes); inside-- }
}

/* Gate.Lock */
inline queue() {
	lock();
	request = true;
	if
	:: exclusive ->
#ifndef WITHOUT_MEMBARRIER
		drained(0);                           /* membarrier */
#endif
		memory[BUSY] == 0                     /* Gate.awaitIdle */
	:: else ->
		do
		:: won -> break
		:: !won && memory[BUSY] == 0 -> swapBusy()
		od;
		endRequest()
	fi
}

proctype StoreBuffer(byte me) {
	bit word;
end:	do
	:: d_step { buffer[me]?word, memory[word]; buffered[2 * me + word]--; view[2 * me + word] = load(word) * (buffered[2 * me + word] > 0); word = 0 }
	od
}

proctype User(byte me, left) {
	bool won;
	do
	:: left == 0 -> break
	:: left > 0 && exclusive ->
		store(BUSY, 1);                       /* Gate.Pass */
		if
		:: request ->                         /* Gate.Queue */
#ifndef WITHOUT_STANDING_BACK
			store(BUSY, 0);
#endif
			lock();
#ifdef WITHOUT_BUSY_UNDER_MUTEX
			unlock(); store(BUSY, 1)
#else
			store(BUSY, 1); unlock()
#endif
		:: else
		fi;
		work();
		atomic { store(BUSY, 0); left-- }     /* Gate.Leave */
	:: left > 0 && !exclusive ->
		if :: !request -> swapBusy() :: else fi; /* Gate.Pass */
		if :: !won -> queue() :: else fi;     /* Gate.Queue */
		work();
		atomic { store(BUSY, 0); left-- }     /* Gate.Leave */
	od
}

proctype Outsider(byte me) {
	bool won;
	queue();
	work();
	if                                            /* Gate.Unlock */
	:: exclusive -> endRequest()
	:: else -> store(BUSY, 0)
	fi
}

init {
	atomic {
		run StoreBuffer(0); run StoreBuffer(1); run StoreBuffer(2);
		if
		:: exclusive = true; run User(0, 3); run Outsider(1)
		:: run User(0, 2); run User(1, 2)
		fi;
		run Outsider(2)
	}
}
