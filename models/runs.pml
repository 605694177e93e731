/*
 * Runs and returns (ipc/internal/link, fanout's Writer and ledger): a publisher
 * with a pool of two blocks sends to a Ring, whose subscriber holds samples and
 * releases them in any order. Headers are reused in turn, and the last return grows
 * in place while the publisher reads it.
 *
 * Promise: a sample that is taken has the header of its own run; its payload does
 * not change while it is held; no buffer is returned twice; and all come back.
 *
 * A batch is left out. ring.pml has the detail of taking against evicting.
 */

#define SAMPLES 5
#define CAPACITY 1
#define BUFFERS 3 /* the first block has two, and the second one */
#define NONE 9
#ifdef WITHOUT_SPARE_HEADER
#define HEADERS CAPACITY
#else
#define HEADERS (CAPACITY + 1)
#endif
#define blockOf(buffer) ((buffer) / 2)
#define bit_(buffer) (1 << (buffer) % 2)

/* The pool, and the lane. A sample's number is its position. */
byte payload[BUFFERS];
byte entryUnit[SAMPLES], entryIndex[SAMPLES], entryRun[SAMPLES], head, tail;
byte runBlock[HEADERS], runSequence[HEADERS];
byte returnBlock[SAMPLES], returnUnits[SAMPLES], returns;

/* The publisher's ledger. */
byte owes[2];

inline settle(block, units) { assert((owes[block] & (units)) == (units)); owes[block] = owes[block] & ~(units) }

/* Links.reclaimFrom and LaneWriter.NextReturn, for one return */
inline reclaim() {
#ifndef WITHOUT_SUCCESSOR_FIRST
	final = returns > reclaimed + 1;
#endif
	atomic { fresh = returnUnits[reclaimed] & ~seen; seen = seen | fresh; settle(returnBlock[reclaimed], fresh); fresh = 0 };
#ifdef WITHOUT_SUCCESSOR_FIRST
	final = returns > reclaimed + 1;
#endif
	atomic { if :: final -> reclaimed++; seen = 0; final = false :: else fi }
}

#define unreclaimed (returns > reclaimed + 1 || returns > reclaimed && returnUnits[reclaimed] != seen)

active proctype Publisher() {
	byte buffer = NONE, last, run_, index, reclaimed, seen, fresh;
	bool final;
end:	do
	:: unreclaimed -> reclaim()
	:: atomic {
		head < SAMPLES && (owes[0] != 3 || owes[1] == 0) ->
		last = buffer;
		if                                    /* Pool.Loan */
		:: !(owes[0] & 1) -> buffer = 0
		:: !(owes[0] & 2) -> buffer = 1
		:: !owes[1] -> buffer = 2
		fi;
		payload[buffer] = head
	   };
		if
		:: last == 0 && buffer == 1 -> index++ /* Writer.Add */
		:: atomic { true ->                   /* LaneWriter.NextRunHeader */
			run_ = (run_ + 1) % HEADERS; index = 0;
			runBlock[run_] = blockOf(buffer); runSequence[run_] = head
		   }
		fi;
		d_step {                              /* LaneWriter.Append, Writer.chargeLedgers */
			entryUnit[head] = buffer % 2; entryIndex[head] = index; entryRun[head] = run_;
			head++; last = 0;
			owes[blockOf(buffer)] = owes[blockOf(buffer)] | bit_(buffer)
		};
		atomic {                              /* Links.settleEvicted */
			if
			:: head - tail > CAPACITY -> settle(runBlock[entryRun[tail]], 1 << entryUnit[tail]); tail++
			:: else
			fi
		}
	od
}

byte held[BUFFERS] = NONE; /* the sample in each */

inline release(buffer) {
	atomic { held[buffer] != NONE -> assert(payload[buffer] == held[buffer]); held[buffer] = NONE };
	atomic {
		if
#ifdef WITHOUT_FRESH_UNITS
		:: returns > 0 && returnBlock[returns - 1] == blockOf(buffer) ->
#else
		:: returns > 0 && returnBlock[returns - 1] == blockOf(buffer) && !(returnUnits[returns - 1] & bit_(buffer)) ->
#endif
			returnUnits[returns - 1] = returnUnits[returns - 1] | bit_(buffer) /* LaneReader.MergeRelease */
		:: else ->                            /* LaneReader.Return */
			returnBlock[returns] = blockOf(buffer); returnUnits[returns] = bit_(buffer); returns++
		fi
	}
}

active proctype Subscriber() {
	byte position, buffer, sequence;
	do
	:: atomic { tail < head -> position = tail };
#ifdef WITHOUT_COPY_BEFORE_TAKE
		atomic { if :: tail == position -> tail++ :: else -> goto evicted fi };
#endif
		d_step {                              /* LaneReader.Peek */
			buffer = 2 * runBlock[entryRun[position]] + entryUnit[position];
			sequence = runSequence[entryRun[position]] + entryIndex[position]
		};
#ifndef WITHOUT_COPY_BEFORE_TAKE
		atomic { if :: tail == position -> tail++ :: else -> goto evicted fi }; /* LaneReader.Take */
#endif
		d_step { assert(sequence == position && payload[buffer] == position); held[buffer] = position };
evicted:	atomic { position = 0; buffer = 0; sequence = 0 }
	:: release(0)
	:: release(1)
	:: release(2)
	:: timeout -> assert(head == SAMPLES && owes[0] == 0 && owes[1] == 0); break
	od
}
