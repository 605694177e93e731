/*
 * Order across publishers (ipc/internal/fanin, wake.Turns): two
 * publishers link to one FIFO subscriber at any time. The first publishes twice;
 * the second at most once, and closes.
 *
 * Promise: if one publish returned before another began, its sample comes first.
 *
 * A link has one lane from the start, and solo mode is treated as watching the
 * only link. Samples with the same turn may share a run, which is taken without
 * another look at the order.
 */

#define SAMPLES (2 - _pid)
#define id(link, n) (2 * (link) + (n))

/* The links. A request is reduced to "raised, and not yet answered". */
bool sent[2], closed[2], wantData[2];
byte committed[2], order[3];

/* The subscriber's board. */
byte news = 1, flags, lastTurn;

/* Within the subscriber's gate. */
bool accepted[2], linked[2], watched[2], inSight[2], finished[2];
byte taken[2], seen;

/* For the assertion only: sets of samples. */
byte returned, received, earlier[3];

active [2] proctype Publisher() {
	byte turn;
	sent[_pid] = true;                            /* link.Connect */
	news++;                                       /* Board.AnnounceLink */
	do
	::	atomic {
			committed[_pid] < SAMPLES;
			earlier[id(_pid, committed[_pid])] = returned
		};
		if                                    /* Turns.Next, Out.TurnDoubt */
#ifdef WITHOUT_NEW_TURN
		:: turn != 0
#else
		:: turn != 0 && turn == lastTurn
#endif
		:: else -> d_step { lastTurn++; turn = lastTurn }
		fi;
		order[id(_pid, committed[_pid])] = turn;
		committed[_pid]++;                    /* Out.Append */
		if                                    /* Sender.Signal */
		:: atomic { wantData[_pid] -> wantData[_pid] = false }; flags = flags | 1 << _pid
		:: else
		fi;
		returned = returned | 1 << id(_pid, committed[_pid] - 1)
	:: _pid == 1 ->                               /* Sender.Finish */
		closed[_pid] = true;
		flags = flags | 1 << _pid;
		break
	:: _pid == 0 && committed[_pid] == SAMPLES -> break
	od
}

inline review(l) { finished[l] = closed[l]; watched[l] = true } /* Queue.review */
inline look(l) { inSight[l] = committed[l] > taken[l] }         /* Queue.look */

/* Session.greet and Queue.Attach */
inline accept(l) {
	atomic { if :: sent[l] && !accepted[l] -> accepted[l] = true; linked[l] = true; review(l) :: else fi }
}

/* Queue.retireIfSpent */
inline retireIfSpent(l) {
	if :: finished[l] && !inSight[l] -> linked[l] = false; watched[l] = false :: else fi
}

/* Queue.poll, for one link. Any poll may be the one that arms it. */
inline poll(l) {
	if
	:: atomic { watched[l] -> look(l); retireIfSpent(l) }
	:: atomic { watched[l] -> wantData[l] = true; watched[l] = false };
	   atomic { look(l); retireIfSpent(l) }
	:: else
	fi
}

inline lookAgain(l) {
	d_step { if :: watched[l] && !inSight[l] -> look(l); again = again || inSight[l] :: else fi }
}

inline takeFlag(l) { if :: (loaded & 1 << l) && linked[l] -> review(l) :: else fi } /* Point.TakeFlags */

#define headOrder(l) order[id(l, taken[l])]
#define isNext(l) (inSight[l] && (!inSight[1 - l] || headOrder(l) <= headOrder(1 - l)))

inline take(l) {
	d_step {
		assert((earlier[id(l, taken[l])] & ~received) == 0);
		received = received | 1 << id(l, taken[l]);
		earlier[id(l, taken[l])] = 0;
		turn = headOrder(l);
		headOrder(l) = 0;
		taken[l]++
	}
}

inline takeRun(l) {
	take(l);                                      /* Queue.Take */
	if
	:: d_step { !finished[l] -> inSight[l] = false; watched[l] = true; rival = watched[1 - l] && !inSight[1 - l] }; /* Queue.setAside */
		if                                    /* Subscriber.Recv, Queue.Claim */
		:: committed[l] > taken[l] && headOrder(l) == turn ->
#ifndef WITHOUT_RIVALS
			if :: rival && committed[1 - l] > taken[1 - l] -> goto closeRun :: else fi;
#endif
#ifndef WITHOUT_NEWS_WITHIN_RUN
			if :: news != seen || flags != 0 -> goto closeRun :: else fi;
#endif
			take(l)
		:: true
		fi
	:: d_step { look(l); retireIfSpent(l) }       /* Queue.took */
	fi;
	goto closeRun
}

active proctype Subscriber() {
	byte loaded, turn;
	bool again, rival;
	do
	::	atomic { true -> accept(0); accept(1) } /* the background goroutine */
	::	true -> poll(0); poll(1);             /* Queue.Take, Queue.pick */
#ifndef WITHOUT_SECOND_LOOK
		do
		::	lookAgain(0); lookAgain(1);
			atomic { if :: again -> again = false :: else -> break fi }
		od;
#endif
		/* Point.Quiet, after the lanes. */
#ifdef WITHOUT_NEWS_AFTER_LANES
		if :: seen == 0 -> goto behind :: else fi;
#else
		atomic { if :: news != seen -> goto behind :: else fi };
#endif
#ifndef WITHOUT_FLAGS_AFTER_LANES
		atomic { if :: flags != 0 -> goto behind :: else fi };
#endif
		if :: isNext(0) -> takeRun(0) :: isNext(1) -> takeRun(1) :: else fi;
closeRun:	atomic { turn = 0; rival = false }
	::	true ->                               /* Stats, or a Take that is behind */
behind:		loaded = news;                        /* Subscriber.sync */
		if
		:: atomic { loaded != seen -> accept(0); accept(1) }; /* Session.catchUp */
			seen = loaded                                 /* Queue.CatchUp */
		:: else
		fi;
		d_step { loaded = flags; flags = 0; takeFlag(0); takeFlag(1); loaded = 0 }
	od
}
