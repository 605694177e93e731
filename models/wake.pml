/*
 * Sleep and wake (shm/bell.go, ipc/internal/wake, internal/leader): two
 * subscribers of one session, each waiting in Recv for its own publisher. One
 * publisher may die at any step.
 *
 * Promise: every committed sample is received, and a death ends the wait. A
 * publisher that lives does nothing after its last push, so a lost wake-up is an
 * invalid end state.
 *
 * Subscriber 0 has a merger.onlyLane, so it polls and arms its link every time.
 * Subscriber 1 stops polling a link once it has armed it. What is done under
 * Hub.mu is one step. Every push has its barrier here; unfenced.pml has the others.
 * It takes a third sleeper for a woken follower to have anyone to pass the lead
 * to, and leader.pml has that.
 */

#define ONLY_LANE (me == 0)
#define SAMPLES (2 - me)
#define NOBODY 2
#define other (1 - me)

/* The links. A request is reduced to "raised, and not yet answered". */
byte committed[2];
bool wantData[2];

/* The control block. The futex word is reduced to "moved since the sleeper loaded it". */
bool flag[2], bellRaised, ringsMoved;
bool inKernel;

/* The waiters. Waiter.notifications is reduced to "moved since the epoch". */
bool notified[2];

/* The hub's leader.Group. A follower is signalled to wake it, or to offer it the lead. */
bool parked[2], signalled[2];
byte leader = NOBODY;

/* Within each subscriber's gate. */
bool gate[2], polled[2] = true, finished[2];

bool someoneDied;

#define due(i) (flag[i] || notified[i]) /* sleeper.due */

#define orDie(step) if :: step :: atomic { !someoneDied -> someoneDied = true; goto dead } fi

/* Follower.Wake */
inline wakeFollower(i) { parked[i] = false; signalled[i] = false }

/* Waiter.Notify */
inline notify() {
	notified[me] = true;
	atomic {                                      /* Hub.wakeAll */
		if
		:: leader == me && bellRaised -> ringsMoved = true; inKernel = false
		:: leader != me -> wakeFollower(me)
		:: else
		fi
	}
}

/* Subscriber.take */
inline look() {
	do
	::	inSight = (polled[me] -> committed[me] : inSight); /* Queue.Take */
		if
		:: atomic { flag[me] -> flag[me] = false; polled[me] = true }; /* Queue.CatchUp */
#ifndef WITHOUT_NOTIFY_ON_TAKE
			notify()                      /* Waiter.TakeFlags */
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
		atomic {                              /* Hub.onRing */
			if :: due(other) -> wakeFollower(other) :: else fi;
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

/* Group.signalSuccessor */
inline offerLead() { signalled[other] = signalled[other] || leader == NOBODY && parked[other] }

/* Hub.sleep */
inline sleep() {
	atomic {
		if
		:: due(me)
		:: !due(me) && leader == NOBODY -> leader = me /* Group.Acquire */
		:: else -> parked[me] = true
		fi
	};
	do
	:: atomic {
		signalled[me] ->                      /* node.park returns */
		signalled[me] = false;
		if
		:: leader == NOBODY ->                /* Group.mayLead, even if it is due */
			parked[me] = false;
			leader = me;
			break
		:: else                               /* a newcomer took the lead first */
		fi
	   }
	:: !parked[me] -> break
	od;
	if
	:: leader == me ->
		sleepOnBell();                        /* Hub.lead */
		atomic {                              /* Group.Release */
			leader = NOBODY;
#ifndef WITHOUT_HANDOVER
			offerLead()
#endif
		}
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
		do                                    /* Waiter.SleepUntil */
		::	atomic {
				notified[me] = false; /* the epoch */
				wantData[me] = wantData[me] || polled[me] /* Queue.Arm */
			};
			if
			:: atomic { !ONLY_LANE && polled[me] -> polled[me] = false; inSight = committed[me] }
			:: else
			fi;
			look();
			atomic { if :: done -> break :: else -> gate[me] = false fi };
			sleep();
			atomic { !gate[me] -> gate[me] = true };
			look();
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
		orDie(atomic { committed[me] < SAMPLES -> committed[me]++ }); /* LaneWriter.Append */
		atomic { asked = wantData[me]; wantData[me] = false };       /* Sender.Signal */
#endif
		if
		:: asked ->
			orDie(atomic { flag[me] = true; asked = false }); /* Control.Flag */
			if                                                /* Bell.Ring */
			:: bellRaised -> orDie(ringsMoved = true); orDie(inKernel = false)
			:: else
			fi
		:: else
		fi
	od;

dead:	/* The connection closes, and the subscriber's background goroutine hears it. */
	atomic {                                      /* Waiter.Update, Links.HangUp */
		!gate[me] -> gate[me] = true;
		finished[me] = true;
		polled[me] = true
	};
#ifndef WITHOUT_NOTIFY_ON_DEATH
	notify();
#endif
	gate[me] = false;
alive:	skip
}

init { atomic { run Subscriber(0); run Subscriber(1); run Publisher(0); run Publisher(1) } }
