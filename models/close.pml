/*
 * A late link (Node.withdraw, Targets.makeLink): a subscriber drains or closes, while
 * a publisher that knows of it sends it a link. The publisher may never read the
 * retraction, since that can go with the subscriber's directory, and it may push at
 * once, as it does for a publish that was waiting. Once the subscriber has left,
 * another may take its waiter.
 *
 * Promise: a publish counts the subscriber as reached only over a link that is
 * accepted, and a subscriber that stays is linked.
 *
 * An accepted link is taken to hand over what was counted; declare.pml has that.
 */

#define SUBSCRIBER 1
#define SUCCESSOR 2

/* The subscriber's control block and socket. */
byte accepting = SUBSCRIBER;
bool sent, accepted;

bool leaving, counted; /* for the assertions only */

active proctype Publisher() {
	bool usable;
#ifdef WITHOUT_SENDING_FIRST
	usable = accepting == SUBSCRIBER;
	sent = true;
#else
	sent = true;                                  /* link.Connect */
#if defined(WITHOUT_ACCEPTING_WORD)
	usable = true;
#elif defined(WITHOUT_SUBSCRIBER_ID)
	usable = accepting != 0;
#else
	usable = accepting == SUBSCRIBER;             /* Sender.WillBeAccepted */
#endif
#endif
	assert(usable || leaving);
	counted = usable                              /* Writer.signal */
}

active proctype Subscriber() {
	if
	:: leaving = true;                            /* Node.withdraw */
#ifdef WITHOUT_CLEARING_FIRST
		accepted = sent;
		accepting = 0;
#else
		accepting = 0;                        /* Control.SetAccepting */
		accepted = sent;                      /* Node.poll */
#endif
		if :: accepting = SUCCESSOR :: skip fi; /* Control.AddSubscriber */
		timeout -> assert(accepted || !counted)
	:: skip
	fi
}
