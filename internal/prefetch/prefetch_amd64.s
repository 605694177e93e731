#include "textflag.h"

TEXT ·forWrite(SB), NOSPLIT, $0-8
	MOVQ p+0(FP), AX
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX), which the assembler lacks
	RET

TEXT ·forRead(SB), NOSPLIT, $0-8
	MOVQ       p+0(FP), AX
	PREFETCHT0 (AX)
	RET

TEXT ·rowForWrite(SB), NOSPLIT, $0-24
	MOVQ p+0(FP), AX
	MOVQ stride+8(FP), BX
	MOVQ n+16(FP), CX

next:
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08
	ADDQ BX, AX
	DECQ CX
	JG   next
	RET
