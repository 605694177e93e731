/*
 * Order across publishers (ipc/internal/fanin, wake.TicketCounter): two
 * publishers link to one FIFO subscriber at any time. The first publishes twice;
 * the second at most once, and closes.
 *
 * Promise: if one publish returned before another began, its sample comes first.
 *
 * A link has one lane from the start, and merger.onlyLane is treated as polling the
 * only link. Samples with the same ticket may share a run, which is taken without
 * another look at the order.
 */

#define SAMPLES (2 - _pid)
#define id(link, n) (2 * (link) + (n))

/* The links. A request is reduced to "raised, and not yet answered". */
bool sent[2], closed[2], wantData[2];
byte committed[2], ticketOf[3];

/* The subscriber's control block. */
byte generation = 1, flags, lastTicket;

/* Within the subscriber's gate. */
bool accepted[2], linked[2], polled[2], inSight[2], finished[2];
byte taken[2], seen;

/* For the assertion only: sets of samples. */
byte returned, received, earlier[3];

active [2] proctype Publisher() {
	byte ticket;
	sent[_pid] = true;                            /* link.Connect */
	generation++;                                 /* Control.AnnounceLink */
	do
	::	atomic {
			committed[_pid] < SAMPLES;
			earlier[id(_pid, committed[_pid])] = returned
		};
		if                                    /* TicketCounter.Next, LaneWriter.TicketSlowBits */
#ifdef WITHOUT_NEW_TICKET
		:: ticket != 0
#else
		:: ticket != 0 && ticket == lastTicket
#endif
		:: else -> d_step { lastTicket++; ticket = lastTicket }
		fi;
		ticketOf[id(_pid, committed[_pid])] = ticket;
		committed[_pid]++;                    /* LaneWriter.Append */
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

inline refresh(l) { finished[l] = closed[l]; polled[l] = true } /* Links.refresh */
inline look(l) { inSight[l] = committed[l] > taken[l] }         /* merger.refreshFront */

/* acceptor.receive and Links.Attach */
inline accept(l) {
	atomic { if :: sent[l] && !accepted[l] -> accepted[l] = true; linked[l] = true; refresh(l) :: else fi }
}

/* merger.retireIfSpent */
inline retireIfSpent(l) {
	if :: finished[l] && !inSight[l] -> linked[l] = false; polled[l] = false :: else fi
}

/* merger.poll, for one link. Any poll may be the one that arms it. */
inline poll(l) {
	if
	:: atomic { polled[l] -> look(l); retireIfSpent(l) }
	:: atomic { polled[l] -> wantData[l] = true; polled[l] = false };
	   atomic { look(l); retireIfSpent(l) }
	:: else
	fi
}

inline lookAgain(l) {
	d_step { if :: polled[l] && !inSight[l] -> look(l); again = again || inSight[l] :: else fi }
}

inline takeFlag(l) { if :: (loaded & 1 << l) && linked[l] -> refresh(l) :: else fi } /* Waiter.TakeFlags, Links.refreshFlagged */

#define headTicket(l) ticketOf[id(l, taken[l])]
#define isNext(l) (inSight[l] && (!inSight[1 - l] || headTicket(l) <= headTicket(1 - l)))

inline take(l) {
	d_step {
		assert((earlier[id(l, taken[l])] & ~received) == 0);
		received = received | 1 << id(l, taken[l]);
		earlier[id(l, taken[l])] = 0;
		ticket = headTicket(l);
		headTicket(l) = 0;
		taken[l]++
	}
}

inline takeRun(l) {
	take(l);                                      /* Queue.Take */
	if
	:: d_step { !finished[l] -> inSight[l] = false; polled[l] = true; watchOther = polled[1 - l] && !inSight[1 - l] }; /* merger.yieldToCursor */
		if                                    /* Subscriber.Recv, Queue.TryAdvance */
		:: committed[l] > taken[l] && headTicket(l) == ticket ->
#ifndef WITHOUT_OTHER_LANES
			if :: watchOther && committed[1 - l] > taken[1 - l] -> goto closeRun :: else fi;
#endif
#ifndef WITHOUT_GENERATION_WITHIN_RUN
			if :: generation != seen || flags != 0 -> goto closeRun :: else fi;
#endif
			take(l)
		:: true
		fi
	:: d_step { look(l); retireIfSpent(l) }       /* merger.frontTaken */
	fi;
	goto closeRun
}

active proctype Subscriber() {
	byte loaded, ticket;
	bool again, watchOther;
	do
	::	atomic { true -> accept(0); accept(1) } /* the background goroutine */
	::	true -> poll(0); poll(1);             /* Queue.Take, merger.merge */
#ifndef WITHOUT_SECOND_LOOK
		do
		::	lookAgain(0); lookAgain(1);
			atomic { if :: again -> again = false :: else -> break fi }
		od;
#endif
		/* Waiter.UpToDate, after the lanes. */
#ifdef WITHOUT_GENERATION_AFTER_LANES
		if :: seen == 0 -> goto behind :: else fi;
#else
		atomic { if :: generation != seen -> goto behind :: else fi };
#endif
#ifndef WITHOUT_FLAGS_AFTER_LANES
		atomic { if :: flags != 0 -> goto behind :: else fi };
#endif
		if :: isNext(0) -> takeRun(0) :: isNext(1) -> takeRun(1) :: else fi;
closeRun:	atomic { ticket = 0; watchOther = false }
	::	true ->                               /* Stats, or a Take that is behind */
behind:		loaded = generation;                  /* Subscription.CatchUp */
		if
		:: atomic { loaded != seen -> accept(0); accept(1) }; /* Node.CatchUp */
			seen = loaded                                 /* Queue.CatchUp */
		:: else
		fi;
		d_step { loaded = flags; flags = 0; takeFlag(0); takeFlag(1); loaded = 0 }
	od
}
