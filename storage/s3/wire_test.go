package s3

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/registrygate/registry-gate/storage"
)

var signedHeaders = regexp.MustCompile(`SignedHeaders=([^,]+)`)

// shape is a request's query keys and the signed headers that not all requests have.
func shape(r *http.Request) string {
	headers := strings.Split(signedHeaders.FindStringSubmatch(r.Header.Get("Authorization"))[1], ";")
	headers = slices.DeleteFunc(headers, func(h string) bool { return h == "host" || h == "x-amz-date" || h == "x-amz-content-sha256" })
	return strings.TrimSpace("?" + strings.Join(slices.Sorted(maps.Keys(r.URL.Query())), "&") + " " + strings.Join(headers, " "))
}

// The shapes were recorded from Distribution 3.1.3 and 2.8.2, but for the range that the gate leaves out of a part copy.
func TestRequestsAreThoseOfSDKv1(t *testing.T) {
	common := map[string]string{
		"GetObject":               "? range",
		"PutObject":               "? content-length content-md5 content-type x-amz-acl x-amz-storage-class",
		"CopyObject":              "? content-type x-amz-acl x-amz-copy-source x-amz-storage-class",
		"CreateMultipartUpload":   "?uploads content-type x-amz-acl x-amz-storage-class",
		"UploadPart":              "?partNumber&uploadId content-length content-md5",
		"UploadPartCopy":          "?partNumber&uploadId x-amz-copy-source",
		"ListMultipartUploads":    "?prefix&uploads",
		"ListParts":               "?uploadId",
		"CompleteMultipartUpload": "?uploadId content-length",
		"AbortMultipartUpload":    "?uploadId",
		"DeleteObjects":           "?delete content-length content-md5",
	}
	for rules, want := range map[Rules]map[string]string{
		rules3:  {"ListObjects": "?list-type&max-keys&prefix", "HeadObject": "?"},
		rules28: {"ListObjects": "?max-keys&prefix"},
	} {
		maps.Copy(want, common)
		f := newFakeStore(t)
		secure := httptest.NewTLSServer(f)
		defer secure.Close()
		o := testOptions(secure.URL)
		o.Rules, o.SkipVerify = rules, true
		wantOnly(t, rehearse(t, o).Findings, "", "")

		got := map[string]string{}
		for _, r := range f.seen() {
			got[operationOf(r)] = shape(r)
			if hash := r.Header.Get("X-Amz-Content-Sha256"); len(hash) != 64 {
				t.Errorf("%s signs its body as %q", operationOf(r), hash)
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("%+v:\n got %q\nwant %q", rules, got, want)
		}
	}
}

func TestWriteOptionsGoOnEveryWriteThatMakesAnObject(t *testing.T) {
	headers := []string{"X-Amz-Acl", "X-Amz-Storage-Class", "X-Amz-Server-Side-Encryption", "X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"}
	for want, change := range map[string]func(*Options){
		",,,":                           func(o *Options) { o.ACL, o.StorageClass = "", "" },
		"private,STANDARD,AES256,":      func(o *Options) { o.Encrypt = true },
		"private,STANDARD,aws:kms,mine": func(o *Options) { o.Encrypt, o.KeyID = true, "mine" },
		"private,STANDARD,,mine":        func(o *Options) { o.KeyID = "mine" },
	} {
		f := newFakeStore(t)
		o := testOptions(f.url)
		change(&o)
		wantOnly(t, rehearse(t, o).Findings, "", "")
		for _, r := range f.seen() {
			var values []string
			for _, name := range headers {
				values = append(values, r.Header.Get(name))
			}
			if op := operationOf(r); (op == opPut.name || op == opCopy.name || op == opStart.name) && strings.Join(values, ",") != want {
				t.Errorf("%s has %q, want %s", op, values, want)
			}
		}
	}
}

func TestSDKv2SendsItsChecksums(t *testing.T) {
	for checksum, want := range map[string]map[string]string{
		"CRC64NVME": {"PutObject": "crc64nvme", "UploadPart": "crc64nvme", "DeleteObjects": "crc64nvme"},
		"":          {"DeleteObjects": "crc32"},
	} {
		f := newFakeStore(t)
		o := testOptions(f.url)
		o.Rules, o.Checksum = rulesSDKv2, checksum
		wantOnly(t, rehearse(t, o).Findings, "", "")
		got := map[string]string{}
		for _, r := range f.seen() {
			if match := regexp.MustCompile(`x-amz-checksum-(crc\w+)`).FindStringSubmatch(shape(r)); match != nil {
				got[operationOf(r)] = match[1]
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("with %q: got %q, want %q", checksum, got, want)
		}
	}
}

// Signing a URL shows the address without a request to it.
func TestAddressing(t *testing.T) {
	for _, c := range []struct {
		endpoint, bucket string
		change           func(*Options)
		want             string
	}{
		{"http://store.test:9000", "images", nil, "http://images.store.test:9000/key"},
		{"http://store.test/s3/", "images", func(o *Options) { o.PathStyle = true }, "http://store.test/s3/images/key"},
		{"http://127.0.0.1:9000", "images", nil, "http://images.127.0.0.1:9000/key"},
		{"http://127.0.0.1:9000", "images", func(o *Options) { o.Rules = rulesSDKv2 }, "http://127.0.0.1:9000/images/key"},
		{"http://store.test", "my.images", nil, "http://my.images.store.test/key"},
		{"https://store.test", "my.images", nil, "https://store.test/my.images/key"},
		{"http://store.test", "My_Images", nil, "http://store.test/My_Images/key"},
		{"http://store.test", "10.0.0.1", nil, "http://store.test/10.0.0.1/key"},
		{"http://store.test", "ab", nil, "http://store.test/ab/key"},
		{"http://store.test", "a/b", nil, "http://store.test/a%2Fb/key"},
		{"", "images", nil, "https://images.s3.amazonaws.com/key"},
		{"", "images", func(o *Options) { o.Region, o.PlainHTTP = "eu-west-1", true }, "http://images.s3.eu-west-1.amazonaws.com/key"},
		{"", "images", func(o *Options) { o.Region = "cn-north-1" }, "https://images.s3.cn-north-1.amazonaws.com.cn/key"},
		{"", "images", func(o *Options) { o.FIPS = true }, "https://images.s3-fips.us-east-1.amazonaws.com/key"},
		{"", "images", func(o *Options) { o.DualStack = true }, "https://images.s3.dualstack.us-east-1.amazonaws.com/key"},
		{"", "images", func(o *Options) { o.Region, o.Accelerate, o.PathStyle = "eu-west-1", true, true }, "https://images.s3-accelerate.amazonaws.com/key"},
		{"", "images", func(o *Options) { o.Rules = rulesSDKv2 }, "https://images.s3.us-east-1.amazonaws.com/key"},
	} {
		t.Setenv("AWS_ENDPOINT_URL", "http://elsewhere.test")
		o := testOptions(c.endpoint)
		o.Bucket, o.PathStyle = c.bucket, false
		if c.change != nil {
			c.change(&o)
		}
		signed, err := s3.NewPresignClient(mustNew(t, o).client).PresignGetObject(t.Context(), &s3.GetObjectInput{Bucket: &o.Bucket, Key: new("key")})
		if err != nil {
			t.Fatalf("%s: %v", c.want, err)
		}
		if got, _, _ := strings.Cut(signed.URL, "?"); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestAHostNameBeforeAnIPAddressIsRefusedWithoutARequest(t *testing.T) {
	o := testOptions(newFakeStore(t).url)
	o.PathStyle = false
	o.OnRequest = func() { t.Error("a request was made") }
	wantOnly(t, rehearse(t, o).Findings, "wrong_addressing pull forcepathstyle", "images.127.0.0.1")
}

func TestRedirectsOfTheAPIAreFollowed(t *testing.T) {
	f := newFakeStore(t)
	gateway := stub(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, f.url+r.URL.RequestURI(), http.StatusPermanentRedirect)
	})
	wantOnly(t, rehearse(t, testOptions(gateway)).Findings, "", "")
}

func TestAnyRegionIsSignedAsWritten(t *testing.T) {
	f := newFakeStore(t)
	o := testOptions(f.url)
	o.Region = "<nil>"
	wantOnly(t, rehearse(t, o).Findings, "", "")
	if got := f.seen()[0].Header.Get("Authorization"); !strings.Contains(got, "/<nil>/s3/aws4_request") {
		t.Errorf("signed as %q", got)
	}
}

func TestEndpointsThatNoRequestCouldUse(t *testing.T) {
	for _, endpoint := range []string{"s3://images", "store.test:9000", "http://", "http://user:" + testSecret + "@store.test\n"} {
		_, err := New(testOptions(endpoint))
		if f := findingOf(t, err); brief(f) != "config_invalid regionendpoint" || strings.Contains(f.Message, testSecret) {
			t.Errorf("%q: got %+v", endpoint, f)
		}
	}
}

func TestRedirectEndpoint(t *testing.T) {
	f := newFakeStore(t)
	f.put("key", []byte("bytes"))
	public := httptest.NewServer(f)
	o := testOptions(f.url)
	o.Redirect, o.RedirectEndpoint = true, public.URL
	follow := func() string {
		return brief(findingOf(t, mustNew(t, o).redirect(t.Context(), storage.Sample{Key: "key", Head: []byte("by")})))
	}
	if got := follow(); got != "redirect_private none redirectendpoint" || "http://"+f.seen()[0].Host != public.URL {
		t.Errorf("got %q from %s, want a warning from %s", got, f.seen()[0].Host, public.URL)
	}
	public.Close()
	if got := follow(); got != "not_verified none redirectendpoint" {
		t.Errorf("where only clients can reach it, got %q", got)
	}
}
