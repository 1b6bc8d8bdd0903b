package front

import (
	"sync"
	"sync/atomic"
)

const (
	// largeBuffer halves the CPU that a blob costs with io.Copy's 32 KiB.
	largeBuffer = 256 << 10
	smallBuffer = 32 << 10
	// maxLargeBuffers keeps thousands of slow clients from holding a large buffer each.
	maxLargeBuffers = 64
)

// bufferPool lends the buffers that bodies are copied through.
type bufferPool struct {
	large, small sync.Pool
	largeLent    atomic.Int32
}

func (p *bufferPool) Get() []byte {
	if p.largeLent.Add(1) <= maxLargeBuffers {
		if b, ok := p.large.Get().(*[largeBuffer]byte); ok {
			return b[:]
		}
		return make([]byte, largeBuffer)
	}
	p.largeLent.Add(-1)
	if b, ok := p.small.Get().(*[smallBuffer]byte); ok {
		return b[:]
	}
	return make([]byte, smallBuffer)
}

func (p *bufferPool) Put(b []byte) {
	if len(b) == largeBuffer {
		p.largeLent.Add(-1)
		p.large.Put((*[largeBuffer]byte)(b))
		return
	}
	p.small.Put((*[smallBuffer]byte)(b))
}
