/*
 * Take against evict, withdraw and seal (internal/spsc, ring). The producer
 * commits batches, laps the slots, and may die at any step; another then attaches.
 *
 * Promise: each committed entry is taken whole or evicted, never both; a batch is
 * whole or absent; and once Seal has succeeded, no accepted entry is left unread.
 */

#define CAPACITY 1
#define BATCH 2                  /* ring.MaxBatch */
#define SLOTS (CAPACITY + BATCH)
#define ENTRIES 5
#define SEALED 128

/* An entry is two words, so that a copy can tear. Both hold its position + 1. */
byte stamp[SLOTS], first[SLOTS], second[SLOTS];
byte tail;

/* For the assertions only. */
byte accepted;                   /* positions below this were committed */
byte gone;                       /* positions below this were taken or evicted */
bool sealed, died;

#define at(position) ((position) % SLOTS)

inline remove(from, n) { assert(from == gone && from + n <= accepted); gone = gone + n }

inline mayDie() { if :: atomic { !died -> died = true; goto dead } :: skip fi }

/* Producer.Keep */
inline keep(n) {
	tries = head - known + 1;
	do
	::	assert(tries > 0);                    /* an honest consumer is never cut off */
		known = tail;                         /* Writer.Refresh */
		if :: head - known <= n -> break :: else fi;
		atomic {                              /* Writer.Evict */
			if
#ifndef WITHOUT_EVICT_CAS
			:: tail != known -> tries--
#endif
			:: else -> remove(known, head - known - n); tail = head - n; known = tail; break
			fi
		}
	od;
	tries = 0
}

/* queue.end */
inline end(position) { do :: stamp[at(position)] == position + 1 -> position++ :: else -> break od }

active proctype Producer() {
	byte known, head, next, p, tries; /* known is Writer.tail */
push:	do
	:: head < ENTRIES ->
		next = head;
		do                                    /* Producer.Stage */
		:: next < ENTRIES && next - head < BATCH ->
			if :: next > head -> stamp[at(next)] = next + 1 :: else fi;
			first[at(next)] = next + 1;
			mayDie();
			second[at(next)] = next + 1;
			next++
		:: next > head -> break
		od;
		mayDie();
		atomic {                              /* Writer.Commit */
			if
#ifndef WITHOUT_SEAL_CHECK
			:: stamp[at(head)] & SEALED ->
#ifdef WITHOUT_COMMIT_CAS
				stamp[at(head)] = head + 1;
#endif
				goto refused
#endif
			:: else -> assert(!sealed); stamp[at(head)] = head + 1; accepted = next; head = next
			fi
		};
		mayDie();
		keep(CAPACITY)                        /* Producer.Trim */
	:: head > known -> keep(0); mayDie()          /* Producer.Keep */
	:: head == ENTRIES -> goto done
	od;

refused:
#ifdef WITHOUT_COMMIT_CAS
	mayDie();                                     /* a swap has to put the seal back */
	stamp[at(head)] = (head + 1) | SEALED;
#endif
	goto done;

dead:	/* A new producer: spsc.AttachWriter and ring.NewProducer. */
	atomic { known = tail; head = known; next = 0 };
	end(head);
	for (p : 0 .. SLOTS - 1) {
		if
		:: stamp[p] & SEALED -> goto done
#ifndef WITHOUT_CLEARING_STAMPS
		:: stamp[p] > head && !(stamp[p] & SEALED) ->
#ifdef WITHOUT_FRESH_STAMPS
			stamp[p] = 0
#else
			stamp[p] = head
#endif
#endif
		:: else
		fi
	}
	p = 0;
	keep(CAPACITY);
	goto push;
done:	skip
}

active proctype Consumer() {
	byte position, a, b, old; /* position is Reader.tail */
	bool found;
	do
	::	do                                    /* Consumer.Peek */
		::	found = stamp[at(position)] == position + 1;
			if :: found -> a = first[at(position)]; b = second[at(position)] :: else fi;
			atomic {                      /* Reader.SkipEvicted */
				if :: tail == position -> break :: else -> position = tail; a = 0; b = 0 fi;
				assert(stamp[at(position - 1)] >= position) /* an honest producer is never cut off */
			}
		od;
		if
		:: found ->
			atomic {                      /* Reader.TryConsume */
				if
#ifndef WITHOUT_TAKE_CAS
				:: tail != position
#endif
				:: else ->
					assert(a == position + 1 && b == a);
					remove(position, 1);
					position++;
					tail = position
				fi;
				a = 0; b = 0; found = false
			}
		:: else
		fi
	::	position = tail;                      /* Consumer.Seal */
		old = stamp[at(position)];            /* Reader.Seal */
		atomic {
			if
			:: old <= position && stamp[at(position)] == old ->
				stamp[at(position)] = (position + 1) | SEALED;
				assert(gone == accepted);
				sealed = true;
				break
			:: else -> old = 0
			fi
		}
	od
}
