package preflight

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/dialect"
)

// registryAt answers path with a status that can be changed, and all else with 404.
func registryAt(t *testing.T, path string) (*httptest.Server, *atomic.Int32) {
	var status atomic.Int32
	status.Store(http.StatusOK)
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path {
			http.NotFound(w, r)
			return
		}
		w.WriteHeader(int(status.Load()))
	}))
	t.Cleanup(s.Close)
	return s, &status
}

func wantTransient(t *testing.T, findings []health.Finding, want bool) {
	t.Helper()
	if len(findings) != 1 || findings[0].Transient != want {
		t.Errorf("want one finding with Transient=%t: %+v", want, findings)
	}
}

func TestUpstreamMustAnswer200Or401(t *testing.T) {
	const down = "upstream upstream_down pull"
	s, status := registryAt(t, "/mirror/v2/")
	in := serviceInputOf(t, dialect.V31, "http: {prefix: /mirror/}")
	in.upstream = s.URL + "/"
	check := onlyServiceCheck(t, in)
	if check.Verified {
		t.Error("the gate would refuse to start before its registry")
	}
	for code, want := range map[int32]string{200: "", 401: "", 404: down, 503: down} {
		status.Store(code)
		findings := check.Run(t.Context())
		wantServiceFindings(t, findings, want)
		if want != "" {
			wantTransient(t, findings, code == 503)
		}
	}
	s.Close()
	check = onlyServiceCheck(t, in)
	wantServiceFindings(t, check.Run(t.Context()), down)
	wantTransient(t, check.Run(t.Context()), false)
}

func TestUpstreamUsesTheGivenTransport(t *testing.T) {
	s := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer s.Close()
	in := serviceInputOf(t, dialect.V31, "")
	in.upstream = s.URL
	wantServiceFindings(t, serviceFindings(t, in), "upstream upstream_down pull")
	in.upstreamTransport = s.Client().Transport
	wantServiceFindings(t, serviceFindings(t, in), "")
}

func TestAProxyNeedsItsRemoteOnlyToStart(t *testing.T) {
	s, status := registryAt(t, "/v2/")
	remote := "proxy: {remoteurl: '" + strings.Replace(s.URL, "//", "//me:hunter2@", 1) + "'"
	check := onlyServiceCheck(t, serviceInputOf(t, dialect.V31, "http: {secret: ''}\n"+remote+"}"))
	wantServiceFindings(t, check.Run(t.Context()), "")
	status.Store(http.StatusNotFound)
	wantServiceFindings(t, check.Run(t.Context()), "proxy check_failed none proxy.remoteurl")

	s.Close()
	const degraded = "proxy endpoint_unreachable none proxy.remoteurl"
	wantServiceFindings(t, check.Run(t.Context()), degraded)
	wantServiceFindings(t, serviceFindings(t, serviceInputOf(t, dialect.V31, remote+", exec: {command: helper}}")), degraded)
	findings := serviceFindings(t, serviceInputOf(t, dialect.V31, remote+"}"))
	wantServiceFindings(t, findings, "proxy endpoint_unreachable pull proxy.remoteurl")
	wantTransient(t, findings, true)
}

func TestTheConfigsOwnChecks(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/", http.StatusFound)
		} else if r.Method == http.MethodHead && r.Header.Get("X-Key") == "k" {
			w.WriteHeader(http.StatusNoContent)
		}
	}))
	defer s.Close()
	addr := s.Listener.Addr().(*net.TCPAddr)
	checks, _ := services(serviceInputOf(t, dialect.GitLab, fmt.Sprintf(`
database: {enabled: prefer, host: 127.0.0.1, port: %d}
health:
  http:
    - {uri: '%s/moved?token=hunter2', statuscode: 204, headers: {X-Key: [k]}, interval: 2s, threshold: 4, timeout: 1m}
    - {uri: '%[2]s', headers: {X-Key: [k]}}
  tcp: [{addr: '%s', threshold: 2}]
  database: {enabled: true, interval: 3s}`, addr.Port, s.URL, addr)))
	if len(checks) != 4 {
		t.Fatalf("%d checks", len(checks))
	}
	for i, want := range []struct {
		name      string
		interval  time.Duration
		threshold int
		findings  string
	}{
		{s.URL + "/moved", 2 * time.Second, 4, ""},
		{s.URL, 10 * time.Second, 0, s.URL + " check_failed pull health.http.1.uri"},
		{addr.String(), 10 * time.Second, 2, ""},
		{"database_connection", 3 * time.Second, 0, ""},
	} {
		c := checks[i]
		if c.Name != want.name || c.Interval != want.interval || c.Threshold != want.threshold || c.Verified {
			t.Errorf("check %d is %+v, want %+v", i, c, want)
		}
		wantServiceFindings(t, c.Run(t.Context()), want.findings)
	}
	s.Close()
	for i, setting := range []string{"health.http.0.uri", "health.http.1.uri", "health.tcp.0.addr", "database.host"} {
		findings := checks[i].Run(t.Context())
		wantServiceFindings(t, findings, checks[i].Name+" check_failed pull "+setting)
		wantTransient(t, findings, true)
	}
}

func TestARefusedOwnCheckIsDefiniteOnlyForAPlainCheck(t *testing.T) {
	s := httptest.NewServer(http.NotFoundHandler())
	defer s.Close()
	in := serviceInputOf(t, dialect.V31, "health: {http: [{uri: '"+s.URL+"', threshold: 3}]}")
	for _, in.serving = range []bool{false, true} {
		wantTransient(t, onlyServiceCheck(t, in).Run(t.Context()), in.serving)
	}
}

// scriptedRedis answers the commands that it is given, words joined by spaces, and quotes any other in an error.
func scriptedRedis(t *testing.T, replies map[string]string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			for r := bufio.NewReader(conn); ; {
				words, err := redisCommand(&strings.Builder{}, r, nil)
				if err != nil {
					break
				}
				reply, known := replies[strings.Join(words, " ")]
				if !known {
					reply = "-ERR unknown " + strings.Join(words, " ")
				}
				if reply != "" {
					fmt.Fprint(conn, reply+"\r\n")
				}
			}
			conn.Close()
		}
	}()
	return l.Addr().String()
}

func TestRedisTroubleIsAWarning(t *testing.T) {
	open := scriptedRedis(t, map[string]string{"PING": "+PONG", "SELECT 2": "+OK", "AUTH me right": "+OK", "AUTH me hunter2": "-WRONGPASS"})
	locked := scriptedRedis(t, map[string]string{"PING": "-NOAUTH log in"})
	host, port, _ := net.SplitHostPort(open)
	sentinel := scriptedRedis(t, map[string]string{
		"SENTINEL get-master-addr-by-name main":  fmt.Sprintf("*2\r\n$%d\r\n%s\r\n$%d\r\n%s", len(host), host, len(port), port),
		"SENTINEL get-master-addr-by-name other": "*-1",
	})
	const cache = "storage: {inmemory: {}, cache: {blobdescriptor: redis}}\nredis: "
	for _, tc := range []struct {
		dialect        *dialect.Dialect
		redis, setting string
	}{
		{dialect.V31, "{addrs: ['" + open + "'], db: 2, username: me, password: right}", ""},
		{dialect.V31, "{addrs: ['" + open + "'], username: me, password: hunter2}", "redis.password"},
		{dialect.V31, "{addrs: ['" + open + "'], password: hunter2}", ""},
		{dialect.V28, "{addr: '" + open + "', password: hunter2}", "redis.password"},
		{dialect.V31, "{addrs: ['" + open + "'], db: 99}", "redis.addrs"},
		{dialect.V31, "{addrs: ['" + locked + "']}", "redis.password"},
		{dialect.V31, "{addrs: ['" + locked + "', '" + open + "']}", ""},
		{dialect.V31, "{addrs: ['" + sentinel + "'], mastername: main}", ""},
		{dialect.V31, "{addrs: ['" + sentinel + "'], mastername: other}", "redis.addrs"},
		{dialect.GitLab, "{addr: '" + locked + "'}", ""},
	} {
		want := ""
		if tc.setting != "" {
			want = "redis redis_unreachable none " + tc.setting
		}
		t.Run(tc.redis, func(t *testing.T) {
			wantServiceFindings(t, serviceFindings(t, serviceInputOf(t, tc.dialect, cache+tc.redis)), want)
		})
	}

	in := serviceInputOf(t, dialect.V31, cache+"{addrs: ['"+scriptedRedis(t, map[string]string{"PING": ""})+"']}")
	in.timeout = 50 * time.Millisecond
	wantServiceFindings(t, serviceFindings(t, in), "redis redis_unreachable none redis.addrs")
}
