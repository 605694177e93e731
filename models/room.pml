/*
 * A FIFO's take with no barrier (Reader.Consume or Taker.Skip, Receiver.Signal) against a publisher
 * that sleeps for room (Waiter.SleepRechecking). An entry may stand several
 * times, which only package fifo's own users ask for. A return is the same store with
 * the same load, and the fast path makes that load first, which is the same as missing it.
 *
 * Promise: every sample is read once, in order, from a slot that has not been
 * reused; and the publisher goes on once there is room, even if the subscriber
 * is stopped for good before it can signal.
 *
 * The subscriber's stores wait in a store buffer. The timer fires only when
 * nothing else can happen, so it must then find room. wake.pml has the way from
 * the flag to the sleeper.
 */

#define SLOTS 3
#define SAMPLES 6
#define at(position) ((position) % SLOTS)

byte stamp[SLOTS], last[SLOTS]; /* an entry is the number of the last sample that it covers */
byte tail;
chan buffer = [SAMPLES] of { byte }; /* stores to the tail */
bool wantRoom, flag;                 /* the request is reduced to "not yet answered" */

#define room (SLOTS - (head - tail))

active proctype StoreBuffer() {
end:	do :: buffer?tail od
}

active proctype Publisher() {
	byte head, n;
	do
	:: head == SAMPLES -> break
	:: head < SAMPLES && room > 0 ->
		atomic { n = 1; do :: n < room && head + n < SAMPLES -> n++ :: break od }; /* Producer.Repeat */
		last[at(head)] = head + n;
		atomic { stamp[at(head)] = head + n; head = head + n; n = 0 }              /* Writer.Commit */
	:: head < SAMPLES && room == 0 ->
		wantRoom = true;                      /* Sender.Arm */
		if
		:: room > 0
		:: else ->
			if
			:: flag -> flag = false
#ifndef WITHOUT_TIMER
			:: timeout -> assert(room > 0)
#endif
			fi
		fi
	od
}

active proctype Subscriber() {
	byte position, n, from;
	do
	:: position == SAMPLES -> break
	:: stamp[at(position)] > position ->          /* Reader.Front */
		atomic {
			from = at(position);
			n = 1;
			do :: position + n < stamp[from] -> n++ :: break od;
			assert(last[from] == stamp[from] && stamp[from] - position <= SLOTS)
		};
		position = position + n;              /* Reader.Consume */
#ifdef WITHOUT_TAIL_LAST
		buffer!position;
#endif
#ifndef WITHOUT_MOVING_UP
		if
		:: stamp[from] > position -> last[at(position)] = last[from]; stamp[at(position)] = stamp[from]
		:: else
		fi;
#endif
#ifndef WITHOUT_TAIL_LAST
		buffer!position;
#endif
		atomic {                              /* Receiver.Signal */
			if
			:: position >= SAMPLES - SLOTS -> goto stop /* it has made all the room that is needed */
			:: wantRoom -> wantRoom = false; flag = true
			:: true
			fi;
			n = 0; from = 0
		}
	od;
stop:	skip
}
