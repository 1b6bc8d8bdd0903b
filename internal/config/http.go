package config

import (
	"cmp"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/registrygate/registry-gate/health"
)

// checkHTTP judges where the registry listens and how it names itself.
func (l *loader) checkHTTP(section Value) {
	debug := section.Get("debug", "addr")
	debugHost, debugPort := l.checkAddress(debug)

	switch network, addr := section.Get("net"), section.Get("addr"); network.Text() {
	case "", "tcp":
		host, port := l.checkAddress(addr)
		if port != 0 && port == debugPort && (host == debugHost || isWildcard(host) || isWildcard(debugHost)) {
			l.add(debug.Invalid(fmt.Sprintf("http.debug.addr and http.addr (%s) both take port %d", addr.Source(), port), "give each a port of its own"))
		}
	case "unix":
		if info, err := os.Stat(addr.Text()); err == nil && info.Mode()&fs.ModeSocket == 0 {
			l.add(addr.Invalid("http.addr names a file that exists and is no socket", "give the path of the socket to create"))
		}
	default:
		l.add(network.Invalid(fmt.Sprintf("http.net cannot be %q", safeName(network.Text())), "use tcp or unix"))
	}

	l.checkHost(section.Get("host"))
	if v := section.Get("prefix"); v.Text() != "" && !strings.HasPrefix(v.Text(), "/") {
		l.add(v.Invalid("http.prefix does not start with a slash, so the registry serves none of its API", "write it as /path/"))
	} else {
		l.checkLocations(section)
	}
	if metrics := section.Get("debug", "prometheus"); metrics.Get("enabled").Bool() && debug.Text() != "" && l.rules.MetricsPathIsPattern {
		if path := metrics.Get("path"); !canHandle(cmp.Or(path.Text(), "/metrics")) {
			l.add(path.Invalid(path.setting+" is no path, or one that the debug server already has", "write a path such as /metrics"))
		}
	}
}

// checkAddress refuses what cannot be listened on anywhere, and else returns the address's parts.
// Whether the host is one of the registry's own cannot be told from here: the gate may run in another pod.
func (l *loader) checkAddress(v Value) (host string, port int) {
	if v.Text() == "" {
		return "", 0
	}
	host, service, err := net.SplitHostPort(v.Text())
	if err == nil {
		port, err = net.LookupPort("tcp", service) // reads /etc/services at most
	}
	if err != nil || strings.ContainsAny(host, " /") {
		l.add(v.Invalid(v.setting+" is no address to listen on", "write HOST:PORT or :PORT, such as :5000, with no scheme"))
		return "", 0
	}
	return host, port
}

func isWildcard(host string) bool {
	return host == "" || net.ParseIP(host).IsUnspecified()
}

func (l *loader) checkHost(v Value) {
	const fix = "write a full URL, such as https://registry.example.com:5000"
	switch u, err := url.Parse(v.Text()); {
	case v.Text() == "":
	case err != nil:
		l.add(v.Invalid("http.host is no URL", fix))
	case u.Scheme == "" || u.Host == "":
		l.add(v.Ignored("the registry ignores http.host, which lacks a scheme or a host", fix))
	}
}

// checkLocations warns where Location headers lose http.prefix, which only a proxy that adds it again can mend.
func (l *loader) checkLocations(section Value) {
	prefix, blamed := strings.Trim(section.Get("prefix").Text(), "/"), section.Get("host")
	u, err := url.Parse(blamed.Text())
	if err != nil || u.Scheme == "" || u.Host == "" {
		if blamed = section.Get("relativeurls"); !blamed.Bool() {
			return
		}
	} else if strings.HasSuffix(u.Path, "/"+prefix+"/") {
		return
	}
	if prefix != "" {
		l.add(blamed.finding(health.NotVerified, health.ImpactNone,
			fmt.Sprintf("with %s, the registry sends pushes on to paths without http.prefix, so they fail unless a proxy adds it", blamed.setting),
			"end http.host with the prefix and a slash, or set neither it nor http.relativeurls"))
	}
}

// checkClasses warns of a policy that no ordinary image passes.
func (l *loader) checkClasses(classes Value) {
	if items := classes.Items(); len(items) > 0 && !slices.ContainsFunc(items, func(v Value) bool { return v.Text() == "image" }) {
		l.add(classes.finding(health.NotVerified, health.ImpactNone,
			classes.setting+" lacks the class image, so the registry refuses to have images pushed", "add image, or remove the list"))
	}
}

// canHandle reports whether the debug server's mux takes pattern. A mux says no only by panicking.
func canHandle(pattern string) (ok bool) {
	defer func() { ok = recover() == nil }()
	mux := http.NewServeMux()
	mux.Handle("/debug/health", http.NotFoundHandler())
	mux.Handle(pattern, http.NotFoundHandler())
	return
}
