package azure

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// account is as much of a storage account as the driver uses, with one container. It checks no signature.
type account struct {
	mu    sync.Mutex
	blobs map[string]*storedBlob
	calls []string
	// pendingLooks is how many times a copy is reported as pending.
	pendingLooks int
	// intercept may answer a request first. It is set before the first request.
	intercept func(call string, w http.ResponseWriter, r *http.Request) bool
}

type storedBlob struct {
	kind    string
	data    []byte
	pending int
}

func (b *storedBlob) etag() string { return fmt.Sprintf(`"%p-%d"`, b, len(b.data)) }

func (b *storedBlob) copyStatus() string {
	if b.pending--; b.pending >= 0 {
		return "pending"
	}
	return "success"
}

// callOf names a request.
func callOf(r *http.Request) string {
	switch query := r.URL.Query(); {
	case query.Has("sig"):
		return "signed"
	case query.Get("comp") == "copy":
		return "abort"
	case query.Has("comp"):
		return query.Get("comp")
	case r.Header.Get("x-ms-copy-source") != "":
		return "copy"
	}
	return cmp.Or(r.Header.Get("x-ms-blob-type"), r.Method)
}

// refuse answers as Azure does.
func refuse(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("Content-Type", "application/xml")
	w.Header().Set("x-ms-error-code", code)
	w.WriteHeader(status)
	fmt.Fprintf(w, "\ufeff<?xml version=\"1.0\" encoding=\"utf-8\"?><Error><Code>%s</Code><Message>%s\nRequestId:1\nTime:now</Message>"+
		"<AuthenticationErrorDetail>The MAC signature found in the HTTP request 'c2lnbmF0dXJl' is not the same</AuthenticationErrorDetail></Error>",
		code, message)
}

func (a *account) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call := callOf(r)
	data, _ := io.ReadAll(r.Body)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls = append(a.calls, call)
	if a.intercept != nil && a.intercept(call, w, r) {
		return
	}
	if call == "userdelegationkey" {
		fmt.Fprint(w, "<UserDelegationKey><SignedOid>oid</SignedOid><SignedTid>tid</SignedTid><SignedStart>2030-01-02T03:00:00Z</SignedStart>"+
			"<SignedExpiry>2030-01-02T04:00:00Z</SignedExpiry><SignedService>b</SignedService><SignedVersion>2025-01-05</SignedVersion>"+
			"<Value>"+testKey+"</Value></UserDelegationKey>")
		return
	}
	container, name := locate(r.URL)
	old := a.blobs[name]
	switch {
	case container != testContainer:
		refuse(w, 404, "ContainerNotFound", "The specified container does not exist.")
	case call == "list":
		a.list(w, r.URL.Query())
	case call == "BlockBlob", call == "AppendBlob":
		a.put(w, name, &storedBlob{kind: call, data: data}, 201)
	case call == "copy":
		source, _ := url.Parse(r.Header.Get("x-ms-copy-source"))
		_, from := locate(source)
		copied := &storedBlob{kind: a.blobs[from].kind, data: a.blobs[from].data, pending: a.pendingLooks}
		w.Header().Set("x-ms-copy-id", "1")
		w.Header().Set("x-ms-copy-status", copied.copyStatus())
		a.put(w, name, copied, 202)
	case old == nil:
		refuse(w, 404, "BlobNotFound", "The specified blob does not exist.")
	case call == "appendblock":
		if cmp.Or(r.Header.Get("If-Match"), old.etag()) != old.etag() || old.kind != "AppendBlob" {
			refuse(w, 412, "ConditionNotMet", "The condition specified using HTTP conditional header(s) is not met.")
			return
		}
		old.data = slices.Concat(old.data, data)
		w.WriteHeader(http.StatusCreated)
	case call == "abort":
		w.WriteHeader(http.StatusNoContent)
	case call == http.MethodDelete:
		delete(a.blobs, name)
		w.WriteHeader(http.StatusAccepted)
	case call == http.MethodGet && len(old.data) == 0:
		refuse(w, 416, "InvalidRange", "The range specified is invalid for the current size of the resource.")
	default:
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("x-ms-blob-type", old.kind)
		w.Header().Set("x-ms-copy-status", old.copyStatus())
		r.Header.Set("Range", cmp.Or(r.Header.Get("x-ms-range"), r.Header.Get("Range")))
		http.ServeContent(w, r, "", time.Now(), bytes.NewReader(old.data))
	}
}

func locate(u *url.URL) (container, name string) {
	container, name, _ = strings.Cut(strings.TrimPrefix(u.Path, "/"+testAccount+"/"), "/")
	return container, name
}

func (a *account) put(w http.ResponseWriter, name string, b *storedBlob, status int) {
	if old := a.blobs[name]; old != nil && old.kind != b.kind {
		refuse(w, 409, "InvalidBlobType", "The blob type is invalid for this operation.")
		return
	}
	a.blobs[name] = b
	w.Header().Set("ETag", b.etag())
	w.WriteHeader(status)
}

// list gives short pages, as Azure may.
func (a *account) list(w http.ResponseWriter, query url.Values) {
	type entry struct {
		Name     string
		Size     int    `xml:"Properties>Content-Length"`
		Modified string `xml:"Properties>Last-Modified"`
	}
	var page struct {
		XMLName    xml.Name `xml:"EnumerationResults"`
		Blobs      struct{ Blob []entry }
		NextMarker string
	}
	limit, _ := strconv.Atoi(query.Get("maxresults"))
	for _, name := range slices.Sorted(maps.Keys(a.blobs)) {
		if !strings.HasPrefix(name, query.Get("prefix")) || name < query.Get("marker") {
			continue
		}
		if len(page.Blobs.Blob) == min(limit, 4) {
			page.NextMarker = name
			break
		}
		page.Blobs.Blob = append(page.Blobs.Blob, entry{name, len(a.blobs[name].data), time.Now().UTC().Format(http.TimeFormat)})
	}
	w.Header().Set("Content-Type", "application/xml")
	_ = xml.NewEncoder(w).Encode(page)
}

func (a *account) names() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(maps.Keys(a.blobs))
}

func (a *account) count(call string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(a.calls), func(c string) bool { return c != call }))
}

// refuseAll answers every request of one kind with this error.
func (a *account) refuseAll(call string, status int, code, message string) {
	a.intercept = func(got string, w http.ResponseWriter, _ *http.Request) bool {
		if got == call {
			refuse(w, status, code, message)
		}
		return got == call
	}
}
