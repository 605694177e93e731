/*
 * Leader and followers (internal/leader): three goroutines wait on one source of
 * events, in a group that is fair or not. Each one's event may come at any time or
 * never, and each one's context may end.
 *
 * Promise: at most one leads, and a goroutine whose event has come returns. The
 * others are never left parked without a leader.
 *
 * What is done under the group's lock is one step. The leader sees an event at
 * once; wake.pml has the way by which it does. Group.Disable is left out.
 */

#define WAITERS 3
#define NOBODY 9
#define me _pid

bool fair, started;
byte leader = NOBODY;
chan queue = [WAITERS] of { byte }; /* the parked followers, oldest first */
bool parked[WAITERS], signalled[WAITERS];
bool due[WAITERS], ended[WAITERS];  /* the event has come; the context has ended */

/* Group.signalSuccessor */
inline offerLead() {
	if
	:: leader == NOBODY && len(queue) > 0 -> queue?<first>; signalled[first] = true; first = 0
	:: else
	fi
}

/* Group.dequeue */
inline dequeue(who) { queue??eval(who); parked[who] = false; signalled[who] = false }

/* Follower.Wake. The follower then has nothing left to do but return. */
inline wake(who) {
	atomic {
		parked[who] && due[who] -> dequeue(who);
#ifndef WITHOUT_PASSING_ON_WHEN_WOKEN
		offerLead()
#endif
	}
}

active [WAITERS] proctype Waiter() {
	byte first;
	atomic {                                      /* Group.Acquire */
		started;
		if
		:: due[me] -> goto done
		:: !due[me] && leader == NOBODY && (!fair || len(queue) == 0) -> leader = me; goto lead
		:: else -> queue!me; parked[me] = true
		fi
	};
	do                                            /* node.park */
	::	!parked[me] -> goto done
	::	atomic { signalled[me] -> signalled[me] = false };
		atomic {
			if
			:: parked[me] && leader == NOBODY && (!fair || queue?[eval(me)]) -> /* Group.mayLead */
				dequeue(me); leader = me; goto lead
			:: else
			fi
		}
	::	atomic {
			parked[me] && ended[me] -> dequeue(me);
#ifndef WITHOUT_PASSING_ON_WHEN_CANCELLED
			offerLead();
#endif
			goto done
		}
	::	timeout -> assert(leader != NOBODY && !due[me]); goto done
	od;
lead:	do                                            /* Hub.onRing, Client.receiveAsLeader */
	:: wake((me + 1) % WAITERS)
	:: wake((me + 2) % WAITERS)
	:: atomic {                                   /* Group.Release */
		due[me] || ended[me] ->
		assert(leader == me);
		leader = NOBODY;
#ifndef WITHOUT_HANDOVER
		offerLead();
#endif
		break
	   }
	:: timeout -> break
	od;
done:	skip
}

active proctype Events() {
	byte i, first;
	atomic { if :: fair = true :: skip fi; started = true };
	do
	:: atomic { select(i : 0 .. WAITERS - 1); if :: due[i] = true :: ended[i] = true fi; i = 0 }
	:: wake(0)                                    /* Hub.wakeAll, by a goroutine that does not lead */
	:: break
	od
}
