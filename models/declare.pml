/*
 * Declare against publish (ipc/internal/discovery): one session declares a
 * publisher and publishes, while another declares a subscriber, receives, and may
 * drain. Each has its background goroutine, which can be delayed for any time.
 * The subscriber's needs both Node.mu and the gate, so it acts between calls.
 *
 * Promise: a publish that begins after DeclareSubscriber returned reaches the
 * subscriber, and a TryRecv that begins after that finds the sample. One that
 * begins after Drain returned does not. Whatever was counted as reached comes
 * before ErrDisconnected. An idle publisher hears of the subscriber too.
 *
 * Every push has its barrier here; unfenced.pml has the others. No publish waits
 * for room. close.pml has a session that closes and removes its directory.
 */

#define PUBLISHES 2

/* The two journals. */
bool pubDeclared, subDeclared;

/* The publisher's session: control block, socket, and what Node.mu guards. */
byte pubGeneration = 1, declarations;
bool connectionWaits = true; /* a connection waits; the first is from some third session */
bool pubFlag, pubMu, inCatalog, registered;
byte pubCaughtUp, declarationsRead;

/* Within the publisher's gate. */
bool pubGate, target, routed;
byte pubSeen;

/* The link. */
bool sent, laneAdded, saysDraining;
bool pushWon, drainWon; /* header.drainRace */
byte committed;

/* The subscriber's session, and what is within the subscriber's gate. */
byte subGeneration = 1, subSeen, received;
bool subFlag, accepted, linked, laneAttached, draining;

/* For the assertions only. */
bool declared, drainBegan, drained;
byte reached;

inline lock(m) { atomic { !m -> m = true } }

/* Targets.remove. Its Sender.Finish is left out, which only denies the subscriber a hint. */
inline removeTarget() { atomic { target = false; routed = false } }

/* Targets.makeLink and link.Connect */
inline link() { if :: atomic { target && !sent -> sent = true }; subGeneration++ :: else fi }

/* Publication.apply and Targets.Apply. A shortage, or Session.Put, leaves the link to Router.Route. */
inline apply() {
	lock(pubGate);
	if
	:: atomic { inCatalog -> target = true }; if :: true -> link() :: skip fi
	:: else -> removeTarget()
	fi;
	pubGate = false
}

/* Node.refresh */
inline refresh() {
	if
	:: atomic { inCatalog != subDeclared -> inCatalog = subDeclared };
		if :: registered -> apply() :: else fi
	:: else
	fi
}

/* Node.CatchUp, or with force Node.Poll, in the publisher's session. */
inline pollNode(force) {
	atomic { lock(pubMu); loaded = pubGeneration };
	if
	:: force || loaded != pubCaughtUp ->
#ifdef WITHOUT_SOCKETS_FIRST
		count = declarations;
		connectionWaits = false;
#else
		connectionWaits = false;              /* acceptor.accept */
		count = declarations;
#endif
		if :: count != declarationsRead -> refresh(); declarationsRead = count :: else fi;
#ifdef WITHOUT_GENERATION_BEFORE_WORK
		loaded = pubGeneration;
#endif
		pubCaughtUp = loaded
	:: else
	fi;
	atomic { loaded = 0; count = 0; pubMu = false }
}

/* Publisher.catchUp */
inline pubCatchUp() {
	do
	:: pubGeneration != pubSeen || pubFlag ->
		if
		:: pubGeneration != pubSeen ->        /* Node.CatchUp */
			atomic { generation = pubGeneration; pubGate = false };
			pollNode(false);
			atomic { lock(pubGate); pubSeen = generation; generation = 0 }
		:: else
		fi;
		if
		:: pubFlag ->                         /* Links.Review */
			pubFlag = false;
			if :: saysDraining -> removeTarget() :: else fi
		:: else
		fi
	:: else -> break
	od
}

/* Waiter.UpToDate */
inline checkUpToDate() { upToDate = pubGeneration == pubSeen; upToDate = upToDate && !pubFlag }

active proctype Publisher() {
	byte n, generation, loaded, count;
	bool upToDate, counted, must, mustNot;

	lock(pubMu);                                  /* Node.DeclarePublication */
#ifdef WITHOUT_WRITE_BEFORE_READ
	refresh();
	pubDeclared = true;
#else
	pubDeclared = true;
	refresh();
#endif
	registered = true;
	if :: inCatalog -> apply() :: else fi;        /* Publication.linkToKnownSubscribers */
	pubMu = false;

	do
	:: n < PUBLISHES ->                           /* Publisher.send */
		atomic { lock(pubGate); n++; must = declared; mustNot = drained };
		checkUpToDate();
		if
		:: routed && upToDate
		:: else ->
			do                            /* Publisher.route */
			::	pubCatchUp();
				link();               /* Router.Route */
				if
				:: target && !laneAdded -> /* Links.laneFor, Sender.AddLane */
					laneAdded = true;
#ifndef WITHOUT_LANE_FLAG
					subFlag = true;
#endif
					if :: saysDraining -> removeTarget() :: else fi
				:: else
				fi;
				routed = target;
#ifdef WITHOUT_GENERATION_AFTER_ROUTE
				break
#else
				checkUpToDate();
				if :: upToDate -> break :: else fi
#endif
			od
		fi;
		if
		:: routed ->
			committed++;                  /* Writer.push */
			if                            /* Writer.signal */
			:: saysDraining ->            /* Writer.resolveLastPush */
				atomic { pushWon = !drainWon; removeTarget() };
				counted = pushWon || received == committed
			:: else -> counted = true
			fi
		:: else
		fi;
		assert((counted -> !mustNot : !must || drainBegan));
		atomic { pubGate = false; reached = reached + counted; counted = false; upToDate = false; must = false; mustNot = false }
	:: break
	od
}

active proctype PublisherBackground() {
	byte loaded, count;
end:	do :: connectionWaits -> pollNode(true) od
}

/* Links.refresh */
inline refreshLink() { laneAttached = linked && laneAdded }

/* Node.poll, acceptor.receive and Subscription.attach */
inline accept() {
	if
	:: atomic { sent && !accepted -> accepted = true; linked = !draining }; refreshLink()
	:: else
	fi
}

/* Node.announce and Control.AnnounceDeclaration */
inline announce() {
	if
	:: pubDeclared ->
#ifdef WITHOUT_DECLARATIONS_FIRST
		pubGeneration++; declarations++;
#else
		declarations++; pubGeneration++;
#endif
		connectionWaits = true
	:: else
	fi
}

/* merger.pollLink and merger.retireIfSpent */
inline pollLink() {
	found = laneAttached && committed > received;
	if
	:: atomic {
		draining && linked && !found ->
#ifndef WITHOUT_DRAIN_RACE
		drainWon = !pushWon;                  /* Receiver.EndDrain */
		found = pushWon && laneAttached && committed > received;
#endif
		linked = found;
		laneAttached = found
	   }
	:: else
	fi
}

/* Subscriber.take */
inline tryRecv() {
	do
	::	pollLink();                           /* Queue.Take */
		if
		:: subGeneration == subSeen -> if :: !subFlag -> break :: else fi
		:: else
		fi;
		if                                    /* Subscription.CatchUp */
		:: atomic { subGeneration != subSeen -> subSeen = subGeneration }; accept()
		:: else
		fi;
		if                                    /* Queue.CatchUp */
		:: atomic { subFlag -> subFlag = false }; refreshLink()
		:: else
		fi
	od
}

active proctype Subscriber() {
	bool found, must;

	subDeclared = true;                           /* Subscription.add */
	announce();
	declared = true;

	do
	::	must = reached > received;
		tryRecv();
		atomic { assert(found || !must); received = received + found; found = false; must = false }
	::	sent && !accepted -> accept()         /* the background goroutine */
	::	break
	od;

	if
	::	true -> timeout; assert(target)       /* once everyone else is idle */
	::	atomic { drainBegan = true; subDeclared = false }; /* Node.withdraw */
		announce();
#ifndef WITHOUT_LAST_ACCEPT
		accept();
#endif
		draining = true;                      /* Queue.Drain */
		if :: linked -> saysDraining = true; pubFlag = true; refreshLink(); pollLink() :: else fi;
		drained = true;
		do                                    /* until ErrDisconnected */
		::	tryRecv();
			if :: atomic { found -> received++ } :: else -> break fi
		od;
		timeout -> assert(received == reached)
	fi
}
