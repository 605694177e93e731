#include "textflag.h"

TEXT ·forWrite(SB), NOSPLIT, $0-8
	MOVD p+0(FP), R0
	PRFM (R0), PSTL1KEEP
	RET

TEXT ·forRead(SB), NOSPLIT, $0-8
	MOVD p+0(FP), R0
	PRFM (R0), PLDL1KEEP
	RET

TEXT ·rowForWrite(SB), NOSPLIT, $0-24
	MOVD p+0(FP), R0
	MOVD stride+8(FP), R1
	MOVD n+16(FP), R2

next:
	PRFM (R0), PSTL1KEEP
	ADD  R1, R0
	SUBS $1, R2
	BGT  next
	RET
