/*
 * Sleep and wake (shm/bell.go, ipc/internal/wake, endpoint.sleepUntil): two
 * subscribers of one session, each waiting in Recv for its own publisher. One
 * publisher may die at any step.
 *
 * Promise: every committed sample is received, and a death ends the wait. A
 * publisher that lives does nothing after its last push, so a lost wake-up is an
 * invalid end state.
 *
 * Subscriber 0 is in solo mode, and polls and arms its link every time.
 * Subscriber 1 stops watching a link once it has armed it. What is done under
 * Hub.mu is one step. Every push has its barrier here; unfenced.pml has the others.
 */

#define SOLO (me == 0)
#define SAMPLES (2 - me)
#define NOBODY 2
#define other (1 - me)

/* The links. A request is reduced to "raised, and not yet answered". */
byte committed[2];
bool wantData[2];

/* The board. The futex word is reduced to "moved since the sleeper loaded it". */
bool flag[2], bellRaised, ringsMoved;
bool inKernel;

/* The hub and its points. A pulse is reduced to "moved since the ticket". */
bool joined[2], wake[2], pulsed[2];
byte leader = NOBODY;

/* Within each subscriber's gate. */
bool gate[2], watched[2] = true, finished[2];

bool someoneDied;

#define due(i) (flag[i] || pulsed[i]) /* sleeper.due */

#define orDie(step) if :: step :: atomic { !someoneDied -> someoneDied = true; goto dead } fi

/* Point.Notify */
inline notify() {
	pulsed[me] = true;
	atomic {                                      /* Hub.notify */
		if
		:: leader == me && bellRaised -> ringsMoved = true; inKernel = false
		:: leader != me && joined[me] -> wake[me] = true
		:: else
		fi
	}
}

/* Subscriber.poll */
inline try() {
	do
	::	inSight = (watched[me] -> committed[me] : inSight); /* Queue.Take */
		if
		:: atomic { flag[me] -> flag[me] = false; watched[me] = true }; /* Queue.CatchUp */
#ifndef WITHOUT_NOTIFY_ON_TAKE
			notify()                      /* Point.TakeFlags */
#endif
		:: else -> break
		fi
	od
}

/* Sleeper.Sleep */
inline sleepOnBell() {
	do
	::
#ifndef WITHOUT_LOAD_BEFORE_LOOK
		ringsMoved = false;
#endif
		bellRaised = true;
		atomic {                              /* Hub.relay */
			wake[other] = wake[other] || joined[other] && due(other);
			if :: due(me) -> break :: else fi
		};
#ifdef WITHOUT_LOAD_BEFORE_LOOK
		ringsMoved = false;
#endif
		inKernel = !ringsMoved;               /* futexWait */
		!inKernel
	od;
	bellRaised = false
}

/* Hub.leave */
inline leave() {
	joined[me] = false;
#ifndef WITHOUT_HANDOVER
	wake[other] = wake[other] || leader == NOBODY && joined[other]
#endif
}

/* Point.Sleep */
inline sleep() {
	do
	:: atomic {
		!joined[me] || wake[me] ->            /* Hub.join, or Hub.follow returns */
		wake[me] = wake[me] && !joined[me];
		joined[me] = true;
		if
		:: due(me) -> leave(); break
		:: !due(me) && leader == NOBODY -> leader = me; break
		:: else
		fi
	   }
	od;
	if
	:: leader == me -> sleepOnBell(); atomic { leader = NOBODY; leave() } /* Hub.lead */
	:: else
	fi
}

#define done (inSight > received || finished[me])

proctype Subscriber(bit me) {
	byte inSight, received;
	atomic { !gate[me] -> gate[me] = true };
	do
	:: received == SAMPLES -> break
	:: else ->
		do                                    /* endpoint.sleepUntil */
		::	atomic {
				pulsed[me] = false;   /* Point.Ticket */
				wantData[me] = wantData[me] || watched[me] /* Queue.Arm */
			};
			if
			:: atomic { !SOLO && watched[me] -> watched[me] = false; inSight = committed[me] }
			:: else
			fi;
			try();
			atomic { if :: done -> break :: else -> gate[me] = false fi };
			sleep();
			atomic { !gate[me] -> gate[me] = true };
			try();
			if :: done -> break :: else fi
		od;
		atomic { if :: inSight > received -> received++ :: else -> break fi }
	od;
	atomic { assert(received == committed[me]); gate[me] = false }
}

proctype Publisher(bit me) {
	bool asked;
	do
	:: committed[me] == SAMPLES -> goto alive
	::
#ifdef WITHOUT_COMMIT_BARRIER
		/* A plain store can stay in the store buffer until after the load. */
		atomic { committed[me] < SAMPLES -> asked = wantData[me]; wantData[me] = false };
		committed[me]++;
#else
		orDie(atomic { committed[me] < SAMPLES -> committed[me]++ }); /* Out.Append */
		atomic { asked = wantData[me]; wantData[me] = false };       /* Sender.Signal */
#endif
		if
		:: asked ->
			orDie(atomic { flag[me] = true; asked = false }); /* Board.Flag */
			if                                                /* Bell.Ring */
			:: bellRaised -> orDie(ringsMoved = true); orDie(inKernel = false)
			:: else
			fi
		:: else
		fi
	od;

dead:	/* The connection closes, and the subscriber's background goroutine hears it. */
	atomic {                                      /* endpoint.change, Queue.HangUp */
		!gate[me] -> gate[me] = true;
		finished[me] = true;
		watched[me] = true
	};
#ifndef WITHOUT_NOTIFY_ON_DEATH
	notify();
#endif
	gate[me] = false;
alive:	skip
}

init { atomic { run Subscriber(0); run Subscriber(1); run Publisher(0); run Publisher(1) } }
