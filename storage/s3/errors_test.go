package s3

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

// brief is a finding as "code impact setting", with "transient" after it if it is.
func brief(f health.Finding) string {
	words := strings.Fields(fmt.Sprint(f.Code, " ", f.Impact, " ", f.Setting))
	if f.Transient {
		words = append(words, "transient")
	}
	return strings.Join(words, " ")
}

// wantOnly checks that there is one finding, or none if want is empty, and that it says phrase.
func wantOnly(t *testing.T, findings []health.Finding, want, phrase string) {
	t.Helper()
	if want == "" && len(findings) == 0 {
		return
	}
	if len(findings) != 1 || brief(findings[0]) != want {
		t.Fatalf("got %+v, want %q", findings, want)
	}
	text := findings[0].Message + " => " + findings[0].Fix
	if !strings.Contains(text, phrase) || findings[0].Fix == "" {
		t.Errorf("got %q, want a fix and the words %q", text, phrase)
	}
	if strings.Contains(text, testSecret) || strings.Contains(text, testKey) {
		t.Errorf("%q shows a key", text)
	}
}

var (
	denied        = refuse(403, "AccessDenied", "Access Denied")
	deniedInside  = reply(200, "<DeleteResult><Error><Key>k</Key><Code>AccessDenied</Code><Message>Access Denied</Message></Error></DeleteResult>")
	unimplemented = refuse(501, "NotImplemented", "A header you provided implies functionality that is not implemented")
)

func TestRepliesAreSortedIntoCodes(t *testing.T) {
	on28 := func(o *Options) { o.Rules = rules28 }
	skewed := func(by time.Duration) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			refuse(403, "RequestTimeTooSkewed", "too large", "Date", time.Now().Add(by).UTC().Format(http.TimeFormat))(w, r)
		}
	}
	for _, c := range []struct {
		name         string
		op           operation
		reply        http.HandlerFunc
		change       func(*Options)
		want, phrase string
	}{
		{"missing bucket", opList, refuse(404, "NoSuchBucket", ""), nil, "bucket_not_found pull bucket", `"images" does not exist`},
		{"slash in the bucket", opList, refuse(403, "SignatureDoesNotMatch", ""), func(o *Options) { o.Bucket = "images/a" }, "bucket_not_found pull bucket", "rootdirectory"},
		{"wrong secret", opList, refuse(403, "SignatureDoesNotMatch", ""), nil, "credentials_rejected pull secretkey", "from the config"},
		{"secret with a newline", opList, refuse(403, "SignatureDoesNotMatch", ""), func(o *Options) { o.SecretKey += "\n" }, "credentials_rejected pull secretkey", "white space"},
		{"key with a newline", opList, nil, func(o *Options) { o.AccessKey += "\n" }, "credentials_rejected pull accesskey", "line break"},
		{"unknown key, echoed", opList, refuse(403, "InvalidAccessKeyId", testKey+" with "+testSecret), nil, "credentials_rejected pull accesskey", "*** with ***"},
		{"temporary key without its token", opList, refuse(403, "InvalidAccessKeyId", ""), func(o *Options) { o.AccessKey = "ASIAEXAMPLE" }, "credentials_rejected pull accesskey", "AWS_SESSION_TOKEN"},
		{"expired", opList, refuse(400, "ExpiredToken", "The provided token has expired."), nil, "credentials_expired pull accesskey", "have expired"},
		{"clock ahead", opList, skewed(-20 * time.Minute), nil, "clock_skew pull", "20 minutes ahead"},
		{"clock behind", opList, skewed(3 * time.Hour), nil, "clock_skew pull", "180 minutes behind"},
		{"region in the message", opList, refuse(400, "AuthorizationHeaderMalformed", "the region 'us-east-1' is wrong; expecting 'eu-west-1'"), nil, "wrong_region pull region", "`region: eu-west-1`"},
		{"region in a header", opList, reply(301, "", "Location", "/elsewhere", "X-Amz-Bucket-Region", "eu-west-2"), nil, "wrong_region pull region", "`region: eu-west-2`, and `regionendpoint`"},
		{"region not named", opList, refuse(400, "IllegalLocationConstraintException", ""), nil, "wrong_region pull region", "refuses region"},
		{"buckets for objects", opList, reply(200, "<ListAllMyBucketsResult/>"), nil, "wrong_addressing pull forcepathstyle", "`forcepathstyle: true`"},
		{"path style refused", opList, refuse(403, "SecondLevelDomainForbidden", ""), nil, "wrong_addressing pull forcepathstyle", "`forcepathstyle: false`"},
		{"path style refused on 2.8", opList, refuse(403, "SecondLevelDomainForbidden", ""), on28, "wrong_addressing pull regionendpoint", "version"},
		{"bucket in the endpoint", opList, refuse(404, "NoSuchKey", ""), nil, "wrong_addressing pull regionendpoint", "out of `regionendpoint`"},
		{"well-formed page", opList, reply(200, "<html><body/></html>", "Content-Type", "text/html"), nil, "endpoint_not_storage pull regionendpoint", `200 OK with content type "text/html"`},
		{"empty 200", opList, reply(200, ""), nil, "endpoint_not_storage pull regionendpoint", "200 OK"},
		{"JSON", opList, reply(200, "{}", "Content-Type", "application/json"), nil, "endpoint_not_storage pull regionendpoint", "application/json"},
		{"plain 404", opList, http.NotFound, nil, "endpoint_not_storage pull regionendpoint", "404"},
		{"redirect loop", opList, reply(302, "", "Location", "/login?prefix"), nil, "endpoint_not_storage pull regionendpoint", "302"},
		{"console", opList, refuse(400, "InvalidArgument", "S3 API Requests must be made to API port."), nil, "endpoint_not_storage pull regionendpoint", "console"},
		{"page for an object", opGet, reply(200, "<html>", "Content-Type", "text/html"), nil, "endpoint_not_storage pull regionendpoint", "text/html"},
		{"slow down", opList, refuse(503, "SlowDown", ""), nil, "storage_error pull transient", "SlowDown"},
		{"no listing", opList, denied, nil, "access_denied pull bucket", "missing: s3:ListBucket =>"},
		{"no reading", opGet, denied, nil, "access_denied pull bucket", "missing: s3:GetObject =>"},
		{"no HEAD, as a listing will do", opHead, reply(405, ""), nil, "", ""},
		{"no writing", opPut, denied, nil, "access_denied push bucket", "missing: s3:PutObject =>"},
		{"no KMS right", opPut, refuse(403, "AccessDenied", "User: x is not authorized to perform: kms:GenerateDataKey on resource: k"), nil, "access_denied push bucket", "missing: kms:GenerateDataKey => allow these actions on the KMS key"},
		{"no copying", opCopy, denied, nil, "access_denied push bucket", "denies CopyObject"},
		{"no listing of uploads", opUploads, denied, nil, "access_denied push bucket", "missing: s3:ListBucketMultipartUploads =>"},
		{"no listing of parts", opParts, denied, nil, "access_denied push bucket", "missing: s3:ListMultipartUploadParts =>"},
		{"no abort", opAbort, denied, nil, "access_denied none bucket", "missing: s3:AbortMultipartUpload =>"},
		{"delete refused inside a 200", opDelete, deniedInside, nil, "access_denied push bucket", "missing: s3:DeleteObject =>"},
		{"delete refused inside a 200 on 2.8", opDelete, deniedInside, on28, "access_denied none bucket", "pushes work"},
		{"delete refused outright on 2.8", opDelete, denied, on28, "access_denied push bucket", "missing: s3:DeleteObject =>"},
		{"no batch delete", opDelete, unimplemented, nil, "operation_unsupported push regionendpoint", "DeleteObjects"},
		{"storage class", opPut, refuse(400, "InvalidStorageClass", ""), nil, "write_option_rejected push storageclass", "STANDARD"},
		{"ACL", opPut, refuse(400, "AccessControlListNotSupported", "The bucket does not allow ACLs"), nil, "write_option_rejected push objectacl", "bucket-owner-full-control"},
		{"no KMS", opPut, refuse(501, "NotImplemented", "KMS is not configured"), func(o *Options) { o.Encrypt = true }, "write_option_rejected push encrypt", "KMS"},
		{"unknown key", opPut, refuse(400, "KMS.NotFoundException", ""), func(o *Options) { o.Encrypt, o.KeyID = true, "k" }, "write_option_rejected push keyid", "enabled key"},
		{"key without encryption", opPut, refuse(400, "InvalidArgument", "requires x-amz-server-side-encryption"), func(o *Options) { o.KeyID = "k" }, "write_option_rejected push keyid", "`encrypt: true`"},
		{"checksum", opPut, refuse(400, "InvalidRequest", "Unsupported checksum"), func(o *Options) { o.Rules, o.Checksum = rulesSDKv2, "SHA1" }, "write_option_rejected push checksum_algorithm", "checksum_disabled"},
		{"quota", opPut, refuse(400, "XMinioAdminBucketQuotaExceeded", ""), nil, "storage_full push bucket", "quota"},
		{"full drives", opPart, refuse(507, "XMinioStorageFull", ""), nil, "storage_full push bucket", "no more data"},
		{"changed on the way", opPart, refuse(400, "BadDigest", ""), nil, "data_corrupt push", "other bytes"},
		{"no part copy", opPartCopy, unimplemented, nil, "operation_unsupported push multipartcopythresholdsize", "5368709120"},
		{"part copy taken for a part", opPartCopy, reply(200, ""), nil, "operation_unsupported push multipartcopythresholdsize", "5368709120"},
		{"no part copy, and none needed", opPartCopy, unimplemented, func(o *Options) { o.CopyThreshold = maxCopySize }, "", ""},
		{"no copy", opCopy, unimplemented, nil, "operation_unsupported push regionendpoint", "CopyObject"},
		{"no copy, and none needed", opCopy, unimplemented, func(o *Options) { o.CopyThreshold = 0 }, "", ""},
		{"copy fails inside a 200", opCopy, refuse(200, "InternalError", ""), nil, "storage_error push transient", "InternalError"},
		{"completion fails inside a 200", opComplete, refuse(200, "InvalidPart", ""), nil, "storage_error push", "InvalidPart"},
		{"uploads are not listed", opUploads, reply(200, "<ListMultipartUploadsResult/>"), nil, "operation_unsupported push regionendpoint", "leaves out"},
		{"parts are not listed", opParts, reply(200, "<ListPartsResult/>"), nil, "operation_unsupported push regionendpoint", "ListParts"},
		{"root that a copy misreads", opCopy, nil, func(o *Options) { o.Root = "a+b" }, "root_invalid push rootdirectory", "does not escape"},
		{"root with an empty segment", opList, nil, func(o *Options) { o.Rules, o.Root = rules28, "a//b" }, "root_invalid pull rootdirectory", "single slashes"},
		{"redirect refused", operation{name: "redirect"}, denied, func(o *Options) { o.Redirect = true }, "redirect_broken pull storage.redirect.disable", "403"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFakeStore(t)
			f.answer(c.op, c.reply)
			o := testOptions(f.url)
			if c.change != nil {
				c.change(&o)
			}
			wantOnly(t, rehearse(t, o).Findings, c.want, c.phrase)
			if left := f.contents(); len(left) > 0 && c.op != opDelete && !strings.Contains(o.Root, "//") {
				t.Errorf("the rehearsal left %q", left)
			}
		})
	}
}

func TestEveryMissingRightIsNamedAndNothingIsLeft(t *testing.T) {
	f := newFakeStore(t)
	for _, op := range []operation{opUploads, opParts, opAbort} {
		f.answer(op, denied)
	}
	wantOnly(t, rehearse(t, testOptions(f.url)).Findings, "access_denied push bucket",
		"missing: s3:ListBucketMultipartUploads, s3:ListMultipartUploadParts, s3:AbortMultipartUpload")
	if left := f.contents(); len(left) > 0 {
		t.Errorf("the rehearsal left %q", left)
	}
}

func TestTheRootIsListedOnlyIfTheRegistrysHealthCheckWill(t *testing.T) {
	for _, root := range []string{"", "root/"} {
		f := newFakeStore(t)
		f.answer(opList, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Get("prefix") == root {
				denied(w, r)
				return
			}
			f.s3.ServeHTTP(w, r)
		})
		o := testOptions(f.url)
		o.Root = root
		wantOnly(t, rehearse(t, o).Findings, "", "")
		o.StatsRoot = true
		wantOnly(t, rehearse(t, o).Findings, "access_denied pull bucket", "`health.storagedriver`")
	}
}

func TestAnotherProcessRemovesUploadsAndKeepsTheMarkerUntilItHas(t *testing.T) {
	f := newFakeStore(t)
	killed, marker := mustNew(t, testOptions(f.url)), storage.Sample{Key: "dir/marker", Head: []byte("x")}
	f.put(marker.Key, marker.Head)
	for _, step := range killed.PushSteps("dir", marker) {
		if len(step.After) == 0 {
			if err := step.Run(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
	}
	next := mustNew(t, testOptions(f.url))
	f.answer(opAbort, refuse(503, "SlowDown", ""))
	if err := next.Remove(t.Context(), "dir"); err == nil || !slices.Contains(f.contents(), marker.Key) {
		t.Errorf("with uploads still open, Remove gave %v and left %q", err, f.contents())
	}
	f.answer(opAbort, nil)
	if err := next.Remove(t.Context(), "dir"); err != nil || len(f.contents()) > 0 {
		t.Errorf("Remove gave %v and left %q", err, f.contents())
	}
}

func TestRemoveSparesWhatAStoreListsOutsideThePrefix(t *testing.T) {
	f := newFakeStore(t)
	f.put("precious", []byte("x"))
	f.answer(opList, reply(200, "<ListBucketResult><Contents><Key>precious</Key></Contents></ListBucketResult>"))
	if err := mustNew(t, testOptions(f.url)).Remove(t.Context(), "dir"); err != nil || len(f.contents()) != 1 {
		t.Errorf("Remove gave %v and left %q", err, f.contents())
	}
}

func TestListPassesOverABoundedNumberOfEmptyPages(t *testing.T) {
	for empty, want := range map[int]int{2: 1, 1000: 0} {
		f := newFakeStore(t)
		f.answer(opList, func(w http.ResponseWriter, r *http.Request) {
			page := "<Contents><Key>dir/a</Key></Contents>"
			if token := r.URL.Query().Get("continuation-token"); len(token) < empty {
				page = "<IsTruncated>true</IsTruncated><NextContinuationToken>x" + token + "</NextContinuationToken>"
			}
			fmt.Fprintf(w, "<ListBucketResult>%s</ListBucketResult>", page)
		})
		objects, err := mustNew(t, testOptions(f.url)).List(t.Context(), "dir", 5)
		if err != nil || len(objects) != want || len(f.seen()) > maxEmptyPages {
			t.Errorf("after %d empty pages: got %v, %v in %d requests", empty, objects, err, len(f.seen()))
		}
	}
}
