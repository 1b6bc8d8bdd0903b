package preflight

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/storehttp"
)

// maxServiceFile is far above any real file, and keeps a path such as /dev/zero from filling memory.
const maxServiceFile = 32 << 20

func readServiceFile(path string) ([]byte, error) {
	// Without O_NONBLOCK, opening a named pipe waits for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxServiceFile+1))
	if len(data) > maxServiceFile {
		return nil, errors.New("it is larger than the limit of 32 MiB")
	}
	return data, err
}

func unreadableFile(path config.Value, code health.Code, err error) health.Finding {
	if config.HoldsContents(path.Text()) {
		return failureAt(path, code, path.Setting()+" seems to hold a file's contents, and must be its path",
			"mount the contents as a file, and give its path")
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	fix := "mount the file there, for the gate as for the registry, or correct the path"
	if errors.Is(err, fs.ErrPermission) {
		fix = fmt.Sprintf("make it readable by uid %d; on Kubernetes, set fsGroup or the volume's defaultMode", os.Geteuid())
	}
	return failureAt(path, code, fmt.Sprintf("cannot read %q: %s", path.Text(), err), fix)
}

// loadKeyPair reads the certificate and key that a tls section names.
func loadKeyPair(section config.Value) (tls.Certificate, []health.Finding) {
	var files [2][]byte
	var findings []health.Finding
	for i, key := range []string{"certificate", "key"} {
		var err error
		if v := section.Get(key); v.Text() == "" {
			findings = append(findings, v.Invalid(v.Setting()+" is missing: a certificate and its key go together", "set both, or neither"))
		} else if files[i], err = readServiceFile(v.Text()); err != nil {
			findings = append(findings, unreadableFile(v, health.CertificateInvalid, err))
		}
	}
	if len(findings) > 0 {
		return tls.Certificate{}, findings
	}
	pair, err := tls.X509KeyPair(files[0], files[1])
	if err == nil && pair.Leaf == nil {
		pair.Leaf, err = x509.ParseCertificate(pair.Certificate[0])
	}
	if err != nil {
		certificate := section.Get("certificate")
		return pair, []health.Finding{failureAt(certificate, health.CertificateInvalid,
			fmt.Sprintf("%q and %q are not a usable pair: %s", certificate.Text(), section.Get("key").Text(), storehttp.Clean(err.Error())),
			"give a PEM certificate, ahead of any intermediates, and its own unencrypted PEM key")}
	}
	return pair, nil
}

// loadCAFiles returns nil for an empty list.
func loadCAFiles(list config.Value) (*x509.CertPool, []health.Finding) {
	if len(list.Items()) == 0 {
		return nil, nil
	}
	pool := x509.NewCertPool()
	var findings []health.Finding
	for _, item := range list.Items() {
		if data, err := readServiceFile(item.Text()); err != nil {
			findings = append(findings, unreadableFile(item, health.CertificateInvalid, err))
		} else if !pool.AppendCertsFromPEM(data) {
			findings = append(findings, failureAt(item, health.CertificateInvalid,
				fmt.Sprintf("%q holds no PEM certificate", item.Text()), "put the CA's certificate in it, or take it off the list"))
		}
	}
	return pool, findings
}
