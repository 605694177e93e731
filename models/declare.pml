/*
 * Declare against publish (ipc/matching.go, ipc/news.go): one session declares a
 * publisher and publishes, while another declares a subscriber, receives, and may
 * drain. Each has its background goroutine, which can be delayed for any time.
 * The subscriber's needs both the session's lock and the gate, so it acts between calls.
 *
 * Promise: a publish that begins after DeclareSubscriber returned reaches the
 * subscriber, and a TryRecv that begins after that finds the sample. One that
 * begins after Drain returned does not. Whatever was counted as reached comes
 * before ErrDisconnected. An idle publisher hears of the subscriber too.
 *
 * Every push has its barrier here. unfenced.pml has the others.
 */

#define PUBLISHES 2

/* The two journals. */
bool publisherClaim, subscriberClaim;

/* The publisher's session: board, socket, and what Session.mu guards. */
byte pubNews = 1, declarations;
bool knock = true; /* a connection waits; the first is from some third session */
bool pubFlag, pubMu, viewed, registered;
byte pubCaughtUp, declarationsRead;

/* Within the publisher's gate. */
bool pubGate, target, routed;
byte pubSeen;

/* The link. */
bool sent, laneAdded, saysDraining;
bool lastAccepted, drainEnded; /* the verdict */
byte committed;

/* The subscriber's session, and what is within the subscriber's gate. */
byte subNews = 1, subSeen, received;
bool subFlag, greeted, linked, laneAttached, draining;

/* For the assertions only. */
bool declared, drainBegan, drained;
byte reached;

inline lock(m) { atomic { !m -> m = true } }

/* Router.drop. Its Finish is left out, which only denies the subscriber a hint. */
inline drop() { atomic { target = false; routed = false } }

/* Links.connect and link.Connect */
inline link() { if :: atomic { target && !sent -> sent = true }; subNews++ :: else fi }

/* Publisher.apply and Router.Apply. A shortage, or Session.Put, leaves the link to Route. */
inline apply() {
	lock(pubGate);
	if
	:: atomic { viewed -> target = true }; if :: true -> link() :: skip fi
	:: else -> drop()
	fi;
	pubGate = false
}

/* Session.refresh */
inline refresh() {
	if
	:: atomic { viewed != subscriberClaim -> viewed = subscriberClaim };
		if :: registered -> apply() :: else fi
	:: else
	fi
}

/* Session.catchUp, in the publisher's session. */
inline pubCatchUp(force) {
	atomic { lock(pubMu); loaded = pubNews };
	if
	:: force || loaded != pubCaughtUp ->
#ifdef WITHOUT_SOCKETS_FIRST
		count = declarations;
		knock = false;
#else
		knock = false;                        /* Session.accept */
		count = declarations;
#endif
		if :: count != declarationsRead -> refresh(); declarationsRead = count :: else fi;
#ifdef WITHOUT_NEWS_BEFORE_WORK
		loaded = pubNews;
#endif
		pubCaughtUp = loaded
	:: else
	fi;
	atomic { loaded = 0; count = 0; pubMu = false }
}

/* Publisher.sync */
inline pubSync() {
	do
	:: pubNews != pubSeen || pubFlag ->
		if
		:: pubNews != pubSeen ->              /* endpoint.catchUp */
			atomic { news = pubNews; pubGate = false };
			pubCatchUp(false);
			atomic { lock(pubGate); pubSeen = news; news = 0 }
		:: else
		fi;
		if
		:: pubFlag ->                         /* Links.Review */
			pubFlag = false;
			if :: saysDraining -> drop() :: else fi
		:: else
		fi
	:: else -> break
	od
}

/* Point.Quiet */
inline checkQuiet() { quiet = pubNews == pubSeen; quiet = quiet && !pubFlag }

active proctype Publisher() {
	byte n, news, loaded, count;
	bool quiet, counted, must, mustNot;

	lock(pubMu);                                  /* Publisher.declare */
#ifdef WITHOUT_WRITE_BEFORE_READ
	refresh();
	publisherClaim = true;
#else
	publisherClaim = true;
	refresh();
#endif
	registered = true;
	if :: viewed -> apply() :: else fi;           /* Session.introduce */
	pubMu = false;

	do
	:: n < PUBLISHES ->                           /* Publisher.send */
		atomic { lock(pubGate); n++; must = declared; mustNot = drained };
		checkQuiet();
		if
		:: routed && quiet
		:: else ->
			do                            /* Publisher.route */
			::	pubSync();
				link();               /* Router.Route */
				if
				:: target && !laneAdded -> /* Links.laneOf, Sender.AddLane */
					laneAdded = true;
#ifndef WITHOUT_LANE_FLAG
					subFlag = true;
#endif
					if :: saysDraining -> drop() :: else fi
				:: else
				fi;
				routed = target;
#ifdef WITHOUT_NEWS_AFTER_ROUTE
				break
#else
				checkQuiet();
				if :: quiet -> break :: else fi
#endif
			od
		fi;
		if
		:: routed ->
			committed++;                  /* Writer.push */
			if                            /* Writer.signal */
			:: saysDraining ->            /* Writer.lastPush */
				atomic { lastAccepted = !drainEnded; drop() };
				counted = lastAccepted || received == committed
			:: else -> counted = true
			fi
		:: else
		fi;
		assert((counted -> !mustNot : !must || drainBegan));
		atomic { pubGate = false; reached = reached + counted; counted = false; quiet = false; must = false; mustNot = false }
	:: break
	od
}

active proctype PublisherBackground() {
	byte loaded, count;
end:	do :: knock -> pubCatchUp(true) od
}

/* Queue.review */
inline review() { laneAttached = linked && laneAdded }

/* Session.catchUp, Session.greet and Subscriber.attach */
inline accept() {
	if
	:: atomic { sent && !greeted -> greeted = true; linked = !draining }; review()
	:: else
	fi
}

/* Session.announce and Board.AnnounceDeclaration */
inline announce() {
	if
	:: publisherClaim ->
#ifdef WITHOUT_DECLARATIONS_FIRST
		pubNews++; declarations++;
#else
		declarations++; pubNews++;
#endif
		knock = true
	:: else
	fi
}

/* Queue.pollLink and Queue.retireIfSpent */
inline settle() {
	found = laneAttached && committed > received;
	if
	:: atomic {
		draining && linked && !found ->
#ifndef WITHOUT_VERDICT
		drainEnded = !lastAccepted;           /* Receiver.EndDrain */
		found = lastAccepted && laneAttached && committed > received;
#endif
		linked = found;
		laneAttached = found
	   }
	:: else
	fi
}

/* Subscriber.poll */
inline tryRecv() {
	do
	::	settle();                             /* Queue.Take */
		if
		:: subNews == subSeen -> if :: !subFlag -> break :: else fi
		:: else
		fi;
		if                                    /* Subscriber.sync */
		:: atomic { subNews != subSeen -> subSeen = subNews }; accept()
		:: else
		fi;
		if                                    /* Queue.CatchUp */
		:: atomic { subFlag -> subFlag = false }; review()
		:: else
		fi
	od
}

active proctype Subscriber() {
	bool found, must;

	subscriberClaim = true;                       /* Subscriber.add */
	announce();
	declared = true;

	do
	::	must = reached > received;
		tryRecv();
		atomic { assert(found || !must); received = received + found; found = false; must = false }
	::	sent && !greeted -> accept()          /* the background goroutine */
	::	break
	od;

	if
	::	true -> timeout; assert(target)       /* once everyone else is idle */
	::	atomic { drainBegan = true; subscriberClaim = false }; /* Session.withdraw */
		announce();
#ifndef WITHOUT_LAST_ACCEPT
		accept();
#endif
		draining = true;                      /* Queue.Drain */
		if :: linked -> saysDraining = true; pubFlag = true; review(); settle() :: else fi;
		drained = true;
		do                                    /* until ErrDisconnected */
		::	tryRecv();
			if :: atomic { found -> received++ } :: else -> break fi
		od;
		timeout -> assert(received == reached)
	fi
}
