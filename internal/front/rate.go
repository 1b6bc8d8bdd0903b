package front

import (
	"sync"
	"time"
)

const (
	burstSize   = 3
	burstWindow = 10 * time.Second
	logInterval = 10 * time.Second
)

// burst reports each event that is at least the burstSize-th within burstWindow.
type burst struct {
	report func()

	mu      sync.Mutex
	earlier [burstSize - 1]time.Time // the oldest first
}

func (b *burst) add() {
	b.mu.Lock()
	now, oldest := time.Now(), b.earlier[0]
	copy(b.earlier[:], b.earlier[1:])
	b.earlier[len(b.earlier)-1] = now
	b.mu.Unlock()
	if now.Sub(oldest) <= burstWindow {
		b.report()
	}
}

// throttle keeps a fault that every request meets from flooding the log.
type throttle struct {
	mu   sync.Mutex
	last time.Time
}

func (t *throttle) allow() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.last) < logInterval {
		return false
	}
	t.last = time.Now()
	return true
}
