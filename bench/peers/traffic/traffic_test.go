package traffic

import "testing"

func TestSizesChangeAndAllKeysAreUsed(t *testing.T) {
	s := New()
	sizes, keys := map[uint16]bool{}, map[uint16]bool{}
	for i, shape := range s {
		if shape.Bytes < MinBytes || shape.Bytes > MaxBytes || shape.Key >= Keys {
			t.Fatalf("message %d is %+v", i, shape)
		}
		if shape.Bytes == s[(i+1)%Length].Bytes {
			t.Fatalf("message %d has the size of the next", i)
		}
		sizes[shape.Bytes] = true
		keys[shape.Key] = true
	}
	if len(sizes) != MaxBytes-MinBytes+1 || len(keys) != Keys {
		t.Errorf("only %d sizes and %d keys are used", len(sizes), len(keys))
	}
}

func TestEveryPairReadsTheSameSequence(t *testing.T) {
	dir := t.TempDir()
	if err := New().Write(dir); err != nil {
		t.Fatal(err)
	}
	if got, err := Read(dir); err != nil || *got != *New() {
		t.Errorf("read another sequence, with error %v", err)
	}
}
