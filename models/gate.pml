/*
 * The gate (internal/gate), ordinary and Exclusive. The ordinary one has two
 * users and an outsider; the Exclusive one has its owner and two outsiders.
 * Any entry by the shared word may be the one that earns a bias.
 *
 * Promise: one of them is inside at a time, each sees what the last one wrote,
 * and all get through.
 *
 * Plain stores wait in their party's store buffer and reach memory in order, at
 * any later time. An atomic operation waits for that buffer to be empty.
 */

#define PARTIES 3
#define WORDS 3
#define SHARED 0
#define OWNED 1 /* the word of the gate's other mode, biased or exclusive */
#define DATA 2  /* what the gate guards: a count of entries */
#define NOBODY 9

bool exclusive;
byte memory[WORDS];
byte owner = NOBODY;
bool request, queue;
byte mode, suspended = NOBODY; /* for whoever is inside */
bool revoked;

chan buffer[PARTIES] = [12] of { byte, byte };
byte view[WORDS * PARTIES], buffered[WORDS * PARTIES]; /* a party reads its own buffered stores */
byte inside, entries;                                  /* for the assertions only */

#define mine(word) (WORDS * me + word)
#define load(word) (buffered[mine(word)] -> view[mine(word)] : memory[word])
#define drained(party) (len(buffer[party]) == 0)

inline store(word, value) { d_step { view[mine(word)] = value; buffered[mine(word)]++; buffer[me]!word, view[mine(word)] } }
inline storeAtomic(word, value) { atomic { drained(me) -> word = value } }
inline lock() { atomic { drained(me) && !queue -> queue = true } }
inline unlock() { storeAtomic(queue, false) }

inline swapShared() {
#ifdef WITHOUT_SWAP
	won = load(SHARED) == 0;
	if :: won -> store(SHARED, 1) :: else fi
#else
	atomic { drained(me) -> won = memory[SHARED] == 0; memory[SHARED] = 1 }
#endif
}

inline work() {
	d_step { assert(inside == 0 && load(DATA) == entries); inside++; entries++; won = false };
	atomic { store(DATA, entries); inside-- }
}

/* Gate.acquire */
inline acquire() {
	storeAtomic(request, true);
	do
	:: won -> storeAtomic(request, false); unlock(); break
	:: !won && owner == NOBODY && memory[SHARED] == 0 -> swapShared()
	:: atomic { !won && owner != NOBODY -> was = owner; owner = NOBODY }; /* Gate.suspend */
#ifndef WITHOUT_MEMBARRIER
		drained(was);
#endif
		atomic { memory[OWNED] == 0 -> suspended = was; was = 0 };
		storeAtomic(request, false);
		break
	od
}

/* Gate.revoke */
inline revoke() {
	if
	:: atomic { suspended != NOBODY -> mode = SHARED; suspended = NOBODY; revoked = true }; unlock()
	:: else
	fi
}

proctype StoreBuffer(byte me) {
	byte word;
end:	do
	:: d_step { buffer[me]?word, memory[word]; buffered[mine(word)]--; view[mine(word)] = view[mine(word)] * (buffered[mine(word)] > 0); word = 0 }
	od
}

proctype User(byte me, left) {
	bool won;
	byte was;
	do
	:: left == 0 -> break
	:: else ->
		if                                    /* Gate.TryEnterExclusive, gate.TryEnterBiased */
#ifndef WITHOUT_LOOK_BEFORE_STORE
		:: !exclusive && owner != me
#endif
		:: else ->
			store(OWNED, 1);
#ifdef WITHOUT_LOOK_AFTER_STORE
			if :: !exclusive -> goto entered :: else fi;
#endif
			if :: owner == me -> goto entered :: else fi;
#ifndef WITHOUT_STANDING_BACK
			store(OWNED, 0)
#endif
		fi;
		if :: !request -> swapShared() :: else fi; /* Gate.EnterShared */
		if
		:: won
		:: else ->
			lock();                       /* Gate.enterQueued */
			if
			:: owner == me ->
#ifdef WITHOUT_STORE_UNDER_MUTEX
				unlock(); store(OWNED, 1);
#else
				store(OWNED, 1); unlock();
#endif
				goto entered
			:: else -> acquire(); revoke()
			fi
		fi;
		if
#ifdef WITHOUT_ONE_BIAS_ONLY
		:: true ->
#else
		:: !revoked ->
#endif
			atomic { mode = OWNED; store(OWNED, 1) };
			storeAtomic(owner, me)
		:: true
		fi;
entered:	work();
		atomic { store(mode, 0); left-- }     /* Gate.Leave */
	od
}

proctype Outsider(byte me) {
	bool won;
	byte was;
	lock();                                       /* Gate.Lock */
	acquire();
	if :: revoke() :: skip fi;                    /* Gate.Share */
	work();
	if                                            /* Gate.Unlock */
	:: atomic { suspended != NOBODY -> was = suspended; suspended = NOBODY }; storeAtomic(owner, was); unlock()
	:: else -> store(mode, 0)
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
