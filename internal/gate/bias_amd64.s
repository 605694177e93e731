#include "go_asm.h"
#include "textflag.h"

TEXT ·goroutine(SB), NOSPLIT, $0-8
	MOVQ (TLS), AX
	MOVQ AX, ret+0(FP)
	RET

TEXT ·TryEnterBiased(SB), NOSPLIT, $0-9
	MOVQ gate+0(FP), AX
	MOVQ (TLS), BX
	CMPQ BX, Gate_owner(AX)
	JNE  refused
	MOVL $1, Gate_inside+4*const_biased(AX)
	CMPQ BX, Gate_owner(AX)
	JNE  suspended
	MOVB $1, ret+8(FP)
	RET

suspended:
	MOVL $0, Gate_inside+4*const_biased(AX)

refused:
	MOVB $0, ret+8(FP)
	RET
