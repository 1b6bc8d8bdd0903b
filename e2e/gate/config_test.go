package gate

import (
	"net/http"
	"net/http/httputil"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

func TestUnusableConfigGetsOneClearMessage(t *testing.T) {
	t.Parallel()
	const good = "version: 0.1\nstorage:\n  filesystem:\n    rootdirectory: data\n"
	file := func(content string) string { return h.File(t, "config.yml", content) }
	laughs := good + "l0: &l0 [x, x, x, x, x, x, x, x, x]\n"
	for level := '1'; level <= '9'; level++ {
		laughs += strings.NewReplacer("N", string(level), "P", string(level-1)).Replace("lN: &lN [*lP, *lP, *lP, *lP, *lP, *lP, *lP, *lP, *lP]\n")
	}
	for name, c := range map[string]struct{ path, line, cause string }{
		"missing":          {filepath.Join(h.TempDir(t), "config.yml"), "", "config.yml"},
		"directory":        {h.TempDir(t), "", "directory"},
		"empty":            {file(""), "", "empty"},
		"binary":           {file("\x7fELF\x02\x01\x01\x00\x00\xff\xfe"), "", "binary"},
		"oversized":        {file(good + strings.Repeat("# padding\n", 110_000)), "", "1 MiB"},
		"endless":          {"/dev/zero", "", "device"},
		"too deep":         {file(good + "x: " + strings.Repeat("[", 100) + strings.Repeat("]", 100)), "", "64"},
		"alias bomb":       {file(laughs), "", "alias"},
		"not a map":        {file("just some words\n"), "", "map"},
		"tab":              {file(strings.Replace(good, "    root", "\troot", 1)), ":4", "tab"},
		"tab, CRLF, BOM":   {file("\ufeff" + strings.NewReplacer("    root", "\troot", "\n", "\r\n").Replace(good)), ":4", "tab"},
		"unclosed quote":   {file(good + "log:\n  level: \"info\n"), ":6", "quot"},
		"unknown anchor":   {file(good + "log: *defaults\n"), ":5", "anchor"},
		"quoted number":    {file(good + "health:\n  storagedriver:\n    threshold: \"3\"\n"), ":7", "quot"},
		"wrong-case key":   {file(strings.Replace(good, "storage", "Storage", 1)), ":2", "Storage"},
		"UTF-16, no mark":  {file(strings.Join(strings.Split(good, ""), "\x00") + "\x00"), "", "UTF-16"},
		"Latin-1 comment":  {file(good + "# caf\xe9 registry\n"), ":5", "UTF-8"},
		"misaligned block": {file(good + "  delete:\n   enabled: true\n    extra: 1\n"), ":7", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := h.Cmd{Args: []string{c.path}, Dir: h.TempDir(t)}
			f := wantFailure(t, h.Check(t, cmd), "config_invalid", "pull", 1)
			wantText(t, f.Message+" "+f.Fix, c.cause)
			if !strings.HasSuffix(f.Source, c.line) {
				t.Errorf("the source is %q, want line %s: %s", f.Source, c.line, f.Message)
			}
			result := h.Serve(t, cmd).Wait()
			wantExit(t, result, 1)
			if output := result.Stdout + result.Stderr; strings.Contains(output, "goroutine ") || len(output) > 1500 {
				t.Errorf("the output is not one short message")
			}
		})
	}
}

// echo is a store that quotes the whole request in its refusal.
func echo(w http.ResponseWriter, r *http.Request) {
	dump, _ := httputil.DumpRequest(r, false)
	h.Reply(http.StatusBadRequest, "text/plain", string(dump))(w, r)
}

func TestNoSecretInAnyOutput(t *testing.T) {
	const redisPassword, sessionToken = "redis-password-66e0", "session-token-d41f"
	each(t, remote, func(t *testing.T, s *store) {
		secrets := []string{h.HTTPSecret, minio(t).Root.Secret, h.AzureKey, h.GCSToken, "PRIVATE KEY", "Signature=", redisPassword, sessionToken}
		var outputs []string
		log := h.File(t, "termination-log", "")
		s.seed("")
		s.env = append(s.env, "GATE_LOG_LEVEL=debug", "GATE_TERMINATION_LOG="+log,
			"REGISTRY_REDIS_ADDRS=['"+h.FreeAddr(t)+"']", "REGISTRY_REDIS_PASSWORD="+redisPassword, "REGISTRY_REDIS_PASSWROD="+redisPassword,
			"AWS_SESSION_TOKEN="+sessionToken)
		check := func(exit int) {
			for _, format := range []string{"text", "json"} {
				result := s.run("check", "--verbose", "--output", format, "--log-format", format)
				wantExit(t, result, exit)
				outputs = append(outputs, result.Stdout, result.Stderr, h.Run(t, h.Cmd{Path: "cat", Args: []string{log}}).Stdout)
			}
		}

		check(0)
		g := s.serve("--interval", "50ms").WaitReady()
		s.proxy.Inject(h.All, echo)
		g.WaitStatus("/ready", 503)
		for _, path := range []string{"/", "/status", "/ready?verbose", "/debug/health", "/metrics"} {
			_, body := h.Get(g.URL + path)
			outputs = append(outputs, body)
		}
		g.Stop()
		check(1)
		s.env = append(s.env, "REGISTRY_HTTP_SECRET=@"+h.HTTPSecret)
		check(1)
		s.storage += "\n    password: \"" + redisPassword + "\n"
		check(1)

		for _, output := range append(outputs, g.Output()) {
			for _, secret := range secrets {
				if strings.Contains(output, secret) {
					t.Fatalf("%q is in:\n%s", secret, output)
				}
			}
		}
	})
}
