package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/storehttp"
)

const registryCheckInterval = 10 * time.Second

// attempt returns what is wrong, or "", and whether waiting may cure it.
type attempt func(context.Context) (problem string, transient bool)

// ownCheck is one check of the config's health section.
type ownCheck struct {
	name string
	// entry holds its interval, threshold and timeout, and target is the setting that names what it tests.
	entry, target config.Value
	try           attempt
	fix           string
	// noThreshold is set if the first failure counts.
	noThreshold bool
}

// healthService runs the config's own checks, as the registry answers 503 to everything while one of them fails.
func healthService(in serviceInput) ([]health.Check, []health.Finding) {
	var checks []health.Check
	var findings []health.Finding
	taken := map[string]string{}
	if store := in.cfg.Get("health", "storagedriver"); store.Get("enabled").Bool() {
		taken["storagedriver_"+in.cfg.Driver] = store.Setting()
		findings = negativeInterval(store)
	}
	for _, own := range ownChecks(in.cfg) {
		if first, twice := taken[own.name]; twice {
			findings = append(findings, own.target.Invalid(
				fmt.Sprintf("%s checks the same thing as %s, and the registry stops at a duplicate", own.entry.Setting(), first), "remove one of them"))
			continue
		}
		taken[own.name] = own.entry.Setting()
		findings = append(findings, negativeInterval(own.entry)...)
		checks = append(checks, own.check(in))
	}
	return checks, findings
}

func negativeInterval(entry config.Value) []health.Finding {
	if v := entry.Get("interval"); v.Duration() < 0 {
		return []health.Finding{v.Invalid(v.Setting()+" is negative", "use a duration such as 10s")}
	}
	return nil
}

func (o ownCheck) check(in serviceInput) health.Check {
	c := health.Check{
		Name:      cmp.Or(storehttp.Clean(o.name), o.entry.Setting()),
		Impact:    health.ImpactPull,
		Interval:  cmp.Or(o.entry.Get("interval").Duration(), registryCheckInterval),
		Threshold: int(o.entry.Get("threshold").Int()),
		Timeout:   o.entry.Get("timeout").Duration(),
	}
	if c.Timeout <= 0 {
		// The registry would wait for ever, and stay green. Be generous, so that a slow answer is no false alarm.
		c.Timeout = max(in.timeout, registryCheckInterval)
	}
	c.Run = func(ctx context.Context) []health.Finding {
		ctx, cancel := context.WithTimeout(ctx, c.Timeout)
		defer cancel()
		problem, transient := o.try(ctx)
		if problem == "" {
			return nil
		}
		f := failureAt(o.target, health.CheckFailed, problem, o.fix)
		// A running registry counts any failure up to the threshold, and a definite one would not wait for that.
		f.Check, f.Transient = c.Name, !o.noThreshold && (transient || in.serving)
		return []health.Finding{f}
	}
	return c
}

func ownChecks(cfg *config.Config) []ownCheck {
	const mend = "bring that service back, or take the check out of the config"
	var all []ownCheck
	for _, entry := range cfg.Get("health", "file").Items() {
		file := entry.Get("file")
		all = append(all, ownCheck{
			name: file.Text(), entry: entry, target: file, try: fileIsAbsent(file.Text()), noThreshold: true,
			fix: "remove the file to put the registry back in service",
		})
	}
	for _, entry := range cfg.Get("health", "http").Items() {
		uri := entry.Get("uri")
		all = append(all, ownCheck{name: uri.Text(), entry: entry, target: uri, try: answersHead(entry), fix: mend})
	}
	for _, entry := range cfg.Get("health", "tcp").Items() {
		addr := entry.Get("addr")
		all = append(all, ownCheck{name: addr.Text(), entry: entry, target: addr, try: acceptsConnection("tcp", addr.Text()), fix: mend})
	}

	entry, database := cfg.Get("health", "database"), cfg.Get("database")
	if entry.Get("enabled").Bool() && usesDatabase(cfg) {
		host, port := database.Get("host"), strconv.FormatInt(cmp.Or(database.Get("port").Int(), 5432), 10)
		try := acceptsConnection("tcp", net.JoinHostPort(host.Text(), port))
		if strings.HasPrefix(host.Text(), "/") {
			try = acceptsConnection("unix", filepath.Join(host.Text(), ".s.PGSQL."+port))
		}
		all = append(all, ownCheck{
			name: "database_connection", entry: entry, target: host, try: try, fix: "start PostgreSQL, or correct database.host and database.port",
		})
	}
	return all
}

func usesDatabase(cfg *config.Config) bool {
	enabled := cfg.Get("database", "enabled")
	return enabled.Bool() || enabled.Text() == "prefer"
}

func fileIsAbsent(path string) attempt {
	return func(context.Context) (string, bool) {
		switch _, err := os.Stat(filepath.Clean(path)); {
		case err == nil:
			return "file exists", false
		case errors.Is(err, fs.ErrNotExist):
			return "", false
		default:
			return storehttp.Clean(err.Error()), false
		}
	}
}

func answersHead(entry config.Value) attempt {
	header := http.Header{}
	for _, name := range entry.Get("headers").Keys() {
		for _, value := range entry.Get("headers", name).Items() {
			header.Add(name, value.Text())
		}
	}
	client, want := followingClient(0), cmp.Or(int(entry.Get("statuscode").Int()), http.StatusOK)
	return func(ctx context.Context) (string, bool) {
		switch status, err := askStatus(ctx, client, http.MethodHead, entry.Get("uri").Text(), header); {
		case err != nil:
			failure := requestFailure(err)
			return failure.Message, failure.Transient
		case status != want:
			return fmt.Sprintf("HEAD was answered %d, not %d", status, want), storehttp.Status(status, "", "").Transient
		default:
			return "", false
		}
	}
}

func acceptsConnection(network, addr string) attempt {
	return func(ctx context.Context) (string, bool) {
		conn, err := (&net.Dialer{}).DialContext(ctx, network, addr)
		if err != nil {
			return storehttp.Clean(fmt.Sprintf("cannot connect to %s: %s", addr, withoutAddresses(err))), true
		}
		conn.Close()
		return "", false
	}
}
