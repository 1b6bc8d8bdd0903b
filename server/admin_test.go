package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
)

func TestAdminRoutes(t *testing.T) {
	admin := NewAdmin(
		func(_ context.Context, wait time.Duration, force bool) string { return fmt.Sprint(wait, force) },
		func() string { return "undrained" })
	for request, want := range map[string]string{
		"POST /drain":                    `200 "0s false"`,
		"POST /drain?wait=1m&force=true": `200 "1m0s true"`,
		"POST /drain?wait=-1s":           "400 wait must be a duration such as 60s",
		"POST /drain?force=maybe":        "400 force must be true or false",
		"POST /undrain":                  `200 "undrained"`,
		"GET /drain":                     fmt.Sprint(http.StatusMethodNotAllowed),
	} {
		method, target, _ := strings.Cut(request, " ")
		w := httptest.NewRecorder()
		admin.ServeHTTP(w, httptest.NewRequest(method, target, nil))
		if got := strings.TrimSpace(fmt.Sprint(w.Code, " ", w.Body)); got != want {
			t.Errorf("%s: got %s, want %s", request, got, want)
		}
	}
}

func TestAdminSocketIsPrivateAndReplacesOnlyAStaleOne(t *testing.T) {
	t.Chdir(t.TempDir())
	first, err := ListenAdmin("admin.sock")
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat("admin.sock"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v, %v", info, err)
	}
	if err := os.WriteFile("data", []byte("keep"), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"admin.sock":             "in use by another process",
		"data":                   "not a socket",
		"@admin":                 "abstract socket",
		"absent/admin.sock":      "no such file or directory",
		strings.Repeat("a", 200): "too long",
	} {
		if _, err := ListenAdmin(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	if text, _ := os.ReadFile("data"); string(text) != "keep" {
		t.Error("a file was replaced")
	}

	first.(*net.UnixListener).SetUnlinkOnClose(false)
	first.Close()
	second, err := ListenAdmin("admin.sock")
	if err != nil {
		t.Fatalf("over a stale socket: %v", err)
	}
	second.Close()
	if _, err := os.Lstat("admin.sock"); !os.IsNotExist(err) {
		t.Errorf("after closing: %v", err)
	}
}
