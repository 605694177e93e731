/*
 * Pushes with no barrier (ipc/internal/link: Sender.Signal, Receiver.Arm) against a
 * subscriber that sleeps, and against one that drains. Any push that finds no
 * request may be the one that ends the streak and unfences the link.
 *
 * Promise: no sample is slept through, and a draining subscriber receives exactly
 * those that the publisher counted as reached.
 *
 * The publisher's plain stores wait in a store buffer. The subscriber's timer may
 * fire at any time, and any timed sleep may be the last before it forces a
 * barrier. wake.pml has the way from the flag to the sleeper.
 */

#define SAMPLES 4
#define PUSHES 0
#define UNFENCED 1
#define UNDECIDED 0
#define PUSH_WON 1
#define DRAIN_WON 2

byte memory[2]; /* written by the publisher */
chan buffer = [2 * SAMPLES] of { bit, byte };
bool wantData; /* the request is reduced to "not yet answered" */
bool flag, draining;
byte drainRace, taken;
byte reached; /* for the assertion only */

#define drained (len(buffer) == 0)
#define unread (memory[PUSHES] > taken)

active proctype StoreBuffer() {
	bit word;
end:	do :: d_step { buffer?word, memory[word]; word = 0 } od
}

active proctype Publisher() {
	byte pushed;
	bool unfenced;
	do
	:: pushed == SAMPLES -> break
	:: else ->
		atomic { pushed++; buffer!PUSHES, pushed }; /* LaneWriter.Append */
		if
		:: unfenced && !wantData              /* LaneWriter.SignalSlowBits */
		:: else ->
#ifndef WITHOUT_BARRIER
			drained;                      /* Writer.signal */
#endif
			if                            /* Sender.Signal */
			:: atomic { wantData -> wantData = false; unfenced = false };
				atomic { drained -> memory[UNFENCED] = false };
				flag = true
			:: !wantData && !unfenced ->
				unfenced = true;
#ifdef WITHOUT_SWAP
				buffer!UNFENCED, true
#else
				atomic { drained -> memory[UNFENCED] = true }
#endif
			:: !wantData
			fi;
			if                            /* Sender.LastPushAccepted */
			:: draining ->
				atomic { drained -> drainRace = (drainRace == UNDECIDED -> PUSH_WON : drainRace) };
#ifdef WITHOUT_LOOK_AT_TAIL
				reached = reached + (drainRace == PUSH_WON);
#else
				reached = reached + (drainRace == PUSH_WON || taken == pushed);
#endif
				break
			:: else
			fi
		fi;
		reached++
	od
}

inline takeAll() { do :: unread -> taken++ :: else -> break od }

active proctype Subscriber() {
	bool forced, certain;
	do
	:: atomic { unread -> taken++ }
	:: atomic { flag -> flag = false; forced = false } /* Receiver.TakeFlag */
	:: taken == SAMPLES -> goto done
	:: taken < SAMPLES ->
		wantData = true;                      /* Receiver.Arm */
		if
		:: forced || !memory[UNFENCED] -> certain = true
		:: else ->
			if
#ifdef WITHOUT_TIMER
			:: true -> certain = true
#else
			:: true
#endif
			:: true ->
#ifndef WITHOUT_MEMBARRIER
				drained;
#endif
				atomic { forced = true; certain = true }
			fi
		fi;
		if
		:: !unread && certain -> flag         /* the sleep */
		:: else
		fi;
		certain = false
	:: true -> break
	od;

	draining = true;                              /* Queue.Drain, Receiver.Finish */
#ifndef WITHOUT_REQUEST_AT_DRAIN
	wantData = true;
#endif
#ifndef WITHOUT_MEMBARRIER_AT_DRAIN
	if :: memory[UNFENCED] -> drained :: else fi;
#endif
	takeAll();
#ifndef WITHOUT_DRAIN_RACE
	if                                            /* merger.retireIfSpent, Receiver.EndDrain */
	:: atomic { drainRace == UNDECIDED -> drainRace = DRAIN_WON }
	:: else -> takeAll()
	fi;
#endif
done:	timeout -> assert(taken == reached)
}
