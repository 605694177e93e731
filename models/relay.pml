/*
 * A GPU stage between two others: its stream waits for an input, computes, and commits
 * an output, twice (ipc/tensor/gpu_inputs.go and gpuPool.resolve).
 *
 * Promise: an output that Sample.Err calls whole was computed from a whole input, and
 * no stream waits for ever.
 *
 * Both inputs use one slot, and either may be abandoned, as when their producer is such
 * a stage too. The stage's host may run any time after its stream, and may die.
 * fence.pml has the rescue in full; here it is two stores.
 */

#define ROUNDS 2

byte inWritten, inAbandoned, inContents; /* the input's fence, and whose bytes fill its slot */
byte inReleased;
bool remembered[ROUNDS + 1];             /* Table.released, in the stage's process */

/* An output's slot for each round. */
bool finished[ROUNDS + 1], written[ROUNDS + 1], abandoned[ROUNDS + 1], sound[ROUNDS + 1];
bool dead;

#define or_die(step) if :: step :: dead = true; goto stop fi
#define input_abandoned(g) (inAbandoned == g || remembered[g])

active proctype Upstream() {
	byte generation;
	for (generation : 1 .. ROUNDS) {
		if :: inReleased == generation - 1 :: dead -> break fi;
		inContents = 0;
		if
		:: inContents = generation
		:: inAbandoned = generation                  /* Fence.Abandon, by anyone */
		fi;
		inWritten = generation
	}
}

active proctype Stream() {
	byte generation;
	for (generation : 1 .. ROUNDS) {
		if :: inWritten >= generation :: dead -> break fi; /* Sample.Wait */
		sound[generation] = (inContents == generation);
#ifdef WITHOUT_RESOLVING
		written[generation] = true;
#endif
		finished[generation] = true                  /* Device.Write */
	}
}

active proctype Releaser() {                         /* sampleState.finishReader */
	byte generation;
	for (generation : 1 .. ROUNDS) {
		if :: finished[generation] :: dead -> break fi;
#ifndef WITHOUT_REMEMBERING
		remembered[generation] = (inAbandoned == generation); /* Fence.KeepIfAbandoned */
#endif
		inReleased = generation
	}
}

active proctype Resolver() {                         /* gpuPool.reclaim, gpuPool.resolve */
	byte generation;
	bool badInput;
	for (generation : 1 .. ROUNDS) {
#ifndef WITHOUT_FINISHING
		or_die(finished[generation]);
#endif
		or_die(badInput = input_abandoned(generation));
#ifdef WITHOUT_MARKING_FIRST
		or_die(written[generation] = true);
		or_die(abandoned[generation] = badInput)
#else
		or_die(abandoned[generation] = badInput);
		or_die(written[generation] = true)
#endif
	};
stop:	skip
}

active proctype Downstream() {
	byte generation;
	for (generation : 1 .. ROUNDS) {
		if
		:: written[generation]
		:: dead && !written[generation] ->           /* Table.Abandon */
			abandoned[generation] = true;
			written[generation] = true
		fi;
		assert(abandoned[generation] || sound[generation])
	}
}
