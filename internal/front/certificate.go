package front

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

// rereadInterval is how often handshakes look for a renewed certificate.
const rereadInterval = time.Second

// keyPair is a certificate that follows its files. Reading them anew works however they are replaced: in place,
// by rename, or by the swap of links that Kubernetes uses.
type keyPair struct {
	certFile, keyFile string
	log               logrus.FieldLogger

	mu      sync.Mutex
	pair    *tls.Certificate
	read    time.Time
	problem string
}

func loadKeyPair(certFile, keyFile string, log logrus.FieldLogger) (*keyPair, error) {
	k := &keyPair{certFile: certFile, keyFile: keyFile, log: log, read: time.Now()}
	var err error
	k.pair, err = k.load()
	return k, err
}

func (k *keyPair) load() (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(k.certFile, k.keyFile)
	if err != nil {
		return nil, fmt.Errorf("loading the front's certificate %s and key %s: %w", k.certFile, k.keyFile, err)
	}
	return &pair, nil
}

// current returns the last pair that loaded, so a renewal caught half-way breaks no handshake.
func (k *keyPair) current() *tls.Certificate {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.read) < rereadInterval {
		return k.pair
	}
	k.read = time.Now()
	pair, err := k.load()
	if err != nil {
		if err.Error() != k.problem {
			k.problem = err.Error()
			k.log.WithError(err).Warn("keeping the certificate in use")
		}
		return k.pair
	}
	if !bytes.Equal(pair.Certificate[0], k.pair.Certificate[0]) {
		k.log.WithField("expires", pair.Leaf.NotAfter).Info("serving a renewed certificate")
	}
	k.pair, k.problem = pair, ""
	return pair
}
