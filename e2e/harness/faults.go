package harness

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
)

// Match chooses requests.
type Match func(*http.Request) bool

// All matches every request.
func All(*http.Request) bool { return true }

// Writes matches every request but GET and HEAD.
func Writes(r *http.Request) bool { return r.Method != http.MethodGet && r.Method != http.MethodHead }

// Method matches requests with one of these methods.
func Method(methods ...string) Match {
	return func(r *http.Request) bool { return slices.Contains(methods, r.Method) }
}

// S3Call matches path-style requests for these S3 operations, such as UploadPartCopy. Both versions of the listing are
// ListObjects.
func S3Call(names ...string) Match {
	return func(r *http.Request) bool { return slices.Contains(names, s3Operation(r)) }
}

func s3Operation(r *http.Request) string {
	query, copies := r.URL.Query(), r.Header.Get("X-Amz-Copy-Source") != ""
	_, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch {
	case query.Has("uploads"):
		return map[string]string{"GET": "ListMultipartUploads", "POST": "CreateMultipartUpload"}[r.Method]
	case query.Has("uploadId") && copies:
		return "UploadPartCopy"
	case query.Has("uploadId"):
		return map[string]string{"GET": "ListParts", "PUT": "UploadPart", "POST": "CompleteMultipartUpload", "DELETE": "AbortMultipartUpload"}[r.Method]
	case query.Has("delete"):
		return "DeleteObjects"
	case copies:
		return "CopyObject"
	case key == "":
		return map[string]string{"GET": "ListObjects", "HEAD": "HeadBucket", "PUT": "CreateBucket"}[r.Method]
	}
	return map[string]string{"GET": "GetObject", "HEAD": "HeadObject", "PUT": "PutObject", "DELETE": "DeleteObject"}[r.Method]
}

// Reply answers with a fixed response.
func Reply(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// S3Error answers as S3 does when it refuses.
func S3Error(status int, code, message string) http.HandlerFunc {
	return Reply(status, "application/xml", fmt.Sprintf(
		`<?xml version="1.0" encoding="UTF-8"?><Error><Code>%s</Code><Message>%s</Message></Error>`, code, message))
}

// GCSError answers as Cloud Storage's JSON API does when it refuses.
func GCSError(status int, reason, message string) http.HandlerFunc {
	return Reply(status, "application/json", fmt.Sprintf(
		`{"error":{"code":%d,"message":%[3]q,"errors":[{"domain":"global","reason":%[2]q,"message":%[3]q}]}}`, status, reason, message))
}

// AzureError answers as Blob Storage does when it refuses.
func AzureError(status int, code, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Ms-Error-Code", code)
		S3Error(status, code, message)(w, r)
	}
}

// Hang accepts a request and never answers.
func Hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // until the body is read, the server does not notice the client leaving
	<-r.Context().Done()
	panic(http.ErrAbortHandler)
}

// Reset drops the connection.
func Reset(w http.ResponseWriter, _ *http.Request) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
