// Package buffer recycles byte slices by size, so that a busy proxy makes little garbage and an
// idle stream holds no scratch space.
package buffer

import (
	"math/bits"
	"sync"
)

// Buffer holds a slice that its user may append to.
type Buffer struct {
	Bytes []byte
}

// pools[n] has buffers of at least 1<<n bytes.
var pools [bits.UintSize]sync.Pool

// Get returns an empty buffer with room for size bytes, and for fewer than four times as many.
func Get(size int) *Buffer {
	class := bits.Len(uint(max(size, 1) - 1))
	if b, ok := pools[class].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{make([]byte, 0, 1<<class)}
}

// Free recycles the buffer. Nothing may use its bytes afterwards.
func (b *Buffer) Free() {
	b.Bytes = b.Bytes[:0]
	pools[bits.Len(uint(cap(b.Bytes)))-1].Put(b)
}
