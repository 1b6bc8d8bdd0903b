package config

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/dialect"
)

func (l *loader) checkMiddleware(section Value) {
	kinds := []string{"storage", "registry", "repository"}
	l.addUnknown(section, kinds...)
	for _, kind := range kinds {
		for _, item := range section.Get(kind).Items() {
			if item.refusedBelow(2) || l.failures > maxFindings {
				continue
			}
			name := item.Get("name")
			rules, builtIn := l.rules.StorageMiddleware[name.Text()]
			if !builtIn || kind != "storage" {
				l.refuseMiddleware(kind, name)
				continue
			}
			if v := item.Get("disabled"); v.Bool() {
				l.add(v.Ignored("the registry ignores "+v.setting+", and applies the middleware", "remove the whole entry"))
			}
			l.checkMiddlewareOptions(item.Get("options"), rules)
			l.add(name.finding(health.NotVerified, health.ImpactNone,
				fmt.Sprintf("the storage middleware %s changes where clients fetch blobs, and the gate does not follow it", name.Text()),
				"pull an image to test it"))
		}
	}
}

func (l *loader) refuseMiddleware(kind string, name Value) {
	message := fmt.Sprintf("%s has no %s middleware %q", l.dialect.Name, kind, safeName(name.Text()))
	fix := "remove the entry; disabled: true does not turn it off"
	if kind == "storage" {
		fix = chooseFix(name.Text(), slices.Sorted(maps.Keys(l.rules.StorageMiddleware))) + ", or " + fix
	}
	l.add(name.Invalid(message, fix))
}

func (l *loader) checkMiddlewareOptions(options Value, rules dialect.Middleware) {
	for _, key := range slices.Concat(rules.Required, rules.Optional) {
		switch v := options.Get(key); {
		case v.Kind() == Absent && slices.Contains(rules.Required, key):
			l.add(v.Invalid(v.setting+" is required", "add it"))
		case v.Kind() != Absent && v.Kind() != String:
			l.add(v.Invalid(v.setting+" must be text, but is "+v.Kind().String(), "give a value, in quotes"))
		}
	}
	for _, key := range rules.Durations {
		if v := options.Get(key); v.Kind() == String {
			l.requireDuration(v)
		}
	}
	if v := options.Get(rules.URL); rules.URL != "" && v.Kind() == String {
		if u, err := url.Parse(v.Text()); err != nil || u.Scheme == "" || u.Host == "" {
			l.add(v.Invalid(v.setting+" is no URL with a scheme and a host", "write a full URL, such as https://cdn.example.com"))
		}
	}
	if v := options.Get(rules.RSAKey); rules.RSAKey != "" && v.Kind() == String {
		l.checkRSAKey(v)
	}
	if v := options.Get("ipfilteredby"); rules.FiltersByAWS && v.Kind() == String {
		switch filter, regions := strings.ToLower(strings.TrimSpace(v.Text())), options.Get("awsregion"); {
		case filter == "awsregion" && regions.Kind() != String:
			l.add(regions.Invalid(regions.setting+" is required, as text", "list the regions, with commas between them"))
		case !slices.Contains([]string{"", "none", "aws", "awsregion"}, filter):
			l.add(v.Invalid(fmt.Sprintf("%s cannot be %q", v.setting, safeName(v.Text())), "use none, aws or awsregion"))
		}
	}
}

// checkRSAKey does not quote the path: it may be the key itself, pasted in by mistake.
func (l *loader) checkRSAKey(v Value) {
	data, refused := readFile(v.Text())
	if refused != nil {
		l.add(v.Invalid("the file that "+v.setting+" names "+refused.cause, "give the path of the key's file, and mount it for the gate too"))
		return
	}
	if block, _ := pem.Decode(data); block != nil {
		if _, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
			return
		}
	}
	l.add(v.Invalid("the file that "+v.setting+" names holds no RSA key in PKCS #1 form", "convert it: openssl rsa -traditional"))
}
