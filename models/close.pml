/*
 * A late link (ipc/internal/discovery, Targets.Apply): a subscriber's session
 * closes and removes its directory, while a publisher that knows of the subscriber
 * makes its link and publishes. The link may come after the session has accepted
 * its last, and the publisher may read the domain only once the retraction has gone
 * with the directory. In place of all that, a cleaner may delete the directory of a
 * session that goes on.
 *
 * Promise: a publish counts the subscriber as reached only over a link that is
 * accepted, and a link outlives a deletion by a cleaner.
 *
 * An accepted link is taken to hand over what was counted; declare.pml has that,
 * and the detail of catching up. A publish that waits for room is left out, and
 * so is a session that closes or drains while its directory is deleted.
 */

#define PUBLISHES 2

/* The subscriber's session: its directory, control block and socket. */
bool directory = true, declared = true, closed, listening = true;
bool sent, accepted;

/* The publisher's session. */
byte generation = 1, seen = 1;
bool inCatalog = true, target = true, linked;

bool closing, counted; /* for the assertions only */

/* Targets.makeLink. Without a directory or a listener, the session is taken to have gone. */
inline makeLink() {
	if
	:: target && !linked ->
		if :: directory :: else -> target = false fi; /* Peer.OpenControl, Peer.Dial */
		atomic {                                      /* link.Connect */
			if :: target && listening -> sent = true; linked = true :: else -> target = false fi
		}
	:: else
	fi
}

/* Catalog.Refresh and Targets.Apply */
inline refresh() {
	if
	:: inCatalog && directory && !declared -> inCatalog = false; target = false /* domain.Retracted */
	:: inCatalog && !directory ->                 /* domain.Vanished */
		inCatalog = false;
		if
		:: !linked -> target = false
#ifndef WITHOUT_CLOSED_WORD
		:: linked && closed -> target = false /* Sender.SessionClosed */
#endif
#ifdef WITHOUT_OUTLIVING
		:: linked && !closed -> target = false
#endif
		:: else
		fi
	:: else
	fi
}

active proctype Publisher() {
	byte n, loaded;
	do
	:: refresh(); makeLink()                      /* Node.Poll, Publication.apply */
	:: n < PUBLISHES ->
		n++;
		do                                    /* Publisher.route */
		::	loaded = generation;
			if :: loaded != seen -> refresh(); seen = loaded :: else fi; /* Publisher.catchUp */
			makeLink();                   /* Router.Route */
#ifdef WITHOUT_GENERATION_AFTER_ROUTE
			break
#else
			if :: generation == seen -> break :: else fi
#endif
		od;
		counted = counted || target;          /* Writer.signal */
		assert(target || !linked || closing)
	:: break
	od
}

active proctype Subscriber() {
	if
	:: closing = true;                            /* Node.leave */
		declared = false;                     /* Node.withdraw */
		generation++;                         /* Control.AnnounceDeclaration */
		accepted = sent;                      /* Node.poll */
#ifdef WITHOUT_MARKING_FIRST
		directory = false;
		closed = true;
#else
		closed = true;                        /* Control.MarkClosed */
		directory = false;                    /* SessionDir.Leave */
#endif
		listening = false;
		timeout -> assert(accepted || !counted)
	:: directory = false                          /* a cleaner */
	fi
}
