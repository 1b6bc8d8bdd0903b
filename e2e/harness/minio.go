package harness

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Keys are an S3 user's.
type Keys struct{ Access, Secret string }

// MinIOOptions choose how MinIO runs.
type MinIOOptions struct {
	Region string // if set, requests signed for another region are refused
	TLS    bool   // with a certificate from the test CA
	// Domains are the hosts under which it takes the bucket from the host name. Hosts makes them reachable.
	Domains []string
}

// MinIO is a real MinIO server.
type MinIO struct {
	*Process
	Addr, URL, Region string
	Root              Keys
	Client            *s3.Client // as Root
	Dir               string     // holds a directory for each bucket

	cmd Cmd
}

// StartMinIO starts MinIO with no buckets.
func StartMinIO(t T, o MinIOOptions) *MinIO {
	t.Helper()
	addr, certs := FreeAddr(t), TempDir(t)
	m := &MinIO{Addr: addr, URL: "http://" + addr, Region: "us-east-1", Root: Keys{"e2e-root", "e2e-root-secret-91c4"}}
	env := []string{"MINIO_ROOT_USER=" + m.Root.Access, "MINIO_ROOT_PASSWORD=" + m.Root.Secret,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_API_ODIRECT=off", "MINIO_CI_CD=on", "HOME=" + certs,
		"MINIO_DOMAIN=" + strings.Join(o.Domains, ",")}
	if o.Region != "" {
		m.Region, env = o.Region, append(env, "MINIO_SITE_REGION="+o.Region)
	}
	if o.TLS {
		cert := NewCert(t, CertOptions{})
		Must(t, os.Rename(cert.CertFile, filepath.Join(certs, "public.crt")))
		Must(t, os.Rename(cert.KeyFile, filepath.Join(certs, "private.key")))
		m.URL = "https://" + addr
	}
	m.Dir = TempDir(t)
	m.cmd = Cmd{Path: Tool(t, "minio"), Env: env, Args: []string{"server", "--quiet", "--address", addr, "--certs-dir", certs, m.Dir}}
	m.Client = s3.New(s3.Options{
		Region: m.Region, BaseEndpoint: &m.URL, UsePathStyle: true, HTTPClient: Client,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return m.credentials(), nil }),
	})
	m.Revive(t)
	return m
}

// Revive starts MinIO again after Kill, with its address and data.
func (m *MinIO) Revive(t T) {
	t.Helper()
	m.Process = Start(t, m.cmd)
	m.Await("MinIO to start", func() bool { return Status(m.URL+"/minio/health/cluster") == http.StatusOK })
}

func (m *MinIO) credentials() aws.Credentials {
	return aws.Credentials{AccessKeyID: m.Root.Access, SecretAccessKey: m.Root.Secret}
}

var names atomic.Int64

func uniqueName(prefix string) string { return fmt.Sprintf("%s-%d", prefix, names.Add(1)) }

// Bucket makes an empty bucket and returns its name.
func (m *MinIO) Bucket(t T) string {
	t.Helper()
	bucket := uniqueName("bucket")
	_, err := m.Client.CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: &bucket})
	Must(t, err)
	return bucket
}

// Storage is the storage section for a bucket reached at endpoint: m.URL, or a proxy's. Lines indented by four spaces
// may be appended to it as further parameters.
func (m *MinIO) Storage(endpoint, bucket string, keys Keys) string {
	return fmt.Sprintf("storage:\n  s3:\n    bucket: %s\n    region: %s\n    regionendpoint: %s\n    forcepathstyle: true\n"+
		"    accesskey: %s\n    secretkey: %s", bucket, m.Region, endpoint, keys.Access, keys.Secret)
}

// Put stores an object.
func (m *MinIO) Put(t T, bucket, key, content string) {
	t.Helper()
	_, err := m.Client.PutObject(context.Background(), &s3.PutObjectInput{Bucket: &bucket, Key: &key, Body: strings.NewReader(content)})
	Must(t, err)
}

// Objects lists every key in a bucket.
func (m *MinIO) Objects(t T, bucket string) (keys []string) {
	t.Helper()
	for pages := s3.NewListObjectsV2Paginator(m.Client, &s3.ListObjectsV2Input{Bucket: &bucket}); pages.HasMorePages(); {
		page, err := pages.NextPage(context.Background())
		Must(t, err)
		for _, object := range page.Contents {
			keys = append(keys, *object.Key)
		}
	}
	return keys
}

// Uploads lists the keys of a bucket's open multipart uploads.
func (m *MinIO) Uploads(t T, bucket string) (keys []string) {
	t.Helper()
	page, err := m.Client.ListMultipartUploads(context.Background(), &s3.ListMultipartUploadsInput{Bucket: &bucket})
	Must(t, err)
	for _, upload := range page.Uploads {
		// Without a prefix MinIO lists the uploads of all its buckets.
		_, err := m.Client.ListParts(context.Background(), &s3.ListPartsInput{Bucket: &bucket, Key: upload.Key, UploadId: upload.UploadId})
		if err == nil {
			keys = append(keys, *upload.Key)
		} else if !strings.Contains(err.Error(), "NoSuchUpload") {
			Must(t, err)
		}
	}
	return keys
}

// Statement is one statement of a policy.
type Statement struct {
	Effect    string
	Action    []string
	Resource  []string
	Condition map[string]map[string][]string `json:",omitempty"`
}

// Allow grants actions, such as s3:GetObject, on a bucket and all its objects.
func Allow(bucket string, actions ...string) Statement {
	return Statement{Effect: "Allow", Action: actions, Resource: []string{"arn:aws:s3:::" + bucket, "arn:aws:s3:::" + bucket + "/*"}}
}

// Deny refuses actions on a bucket and all its objects.
func Deny(bucket string, actions ...string) Statement {
	statement := Allow(bucket, actions...)
	statement.Effect = "Deny"
	return statement
}

// LeastPrivilege grants what a registry needs under the rootdirectory prefix, and nothing outside it.
func LeastPrivilege(bucket, prefix string) []Statement {
	arn := "arn:aws:s3:::" + bucket
	return []Statement{
		{Effect: "Allow", Action: []string{"s3:ListBucket"}, Resource: []string{arn},
			Condition: map[string]map[string][]string{"StringLike": {"s3:prefix": {prefix + "/*"}}}},
		{Effect: "Allow", Action: []string{"s3:ListBucketMultipartUploads"}, Resource: []string{arn}},
		{Effect: "Allow", Resource: []string{arn + "/" + prefix + "/*"}, Action: []string{
			"s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:ListMultipartUploadParts", "s3:AbortMultipartUpload"}},
	}
}

// User makes a user with this policy.
func (m *MinIO) User(t T, policy ...Statement) Keys {
	t.Helper()
	keys := Keys{uniqueName("user"), uniqueName("e2e-user-secret")}
	host := strings.Replace(m.URL, "://", "://"+m.Root.Access+":"+m.Root.Secret+"@", 1)
	result := Run(t, Cmd{Path: Tool(t, "mc"), Args: []string{"admin", "user", "add", "minio", keys.Access, keys.Secret},
		Env: []string{"MC_HOST_minio=" + host, "HOME=" + TempDir(t), "SSL_CERT_FILE=" + CAFile(t)}})
	if result.Exit != 0 {
		t.Fatalf("adding a user: %s", result.Stderr)
	}
	m.SetPolicy(t, keys, policy...)
	m.admin(t, "set-user-or-group-policy?isGroup=false&policyName="+keys.Access+"&userOrGroup="+keys.Access, "")
	return keys
}

// SetPolicy replaces a user's policy, with effect from the next request.
func (m *MinIO) SetPolicy(t T, user Keys, policy ...Statement) {
	t.Helper()
	m.admin(t, "add-canned-policy?name="+user.Access, fmt.Sprintf(`{"Version":"2012-10-17","Statement":%s}`, sure(json.Marshal(policy))))
}

// SetQuota limits a bucket's size; 0 lifts the limit. MinIO learns a bucket's usage late, but refuses at once any
// object as large as the quota.
func (m *MinIO) SetQuota(t T, bucket string, bytes int64) {
	t.Helper()
	m.admin(t, "set-bucket-quota?bucket="+bucket, fmt.Sprintf(`{"quota":%d,"size":%[1]d,"quotatype":"hard"}`, bytes))
}

// admin calls MinIO's admin API, which is much quicker than starting mc.
func (m *MinIO) admin(t T, call, body string) {
	t.Helper()
	req := sure(http.NewRequest(http.MethodPut, m.URL+"/minio/admin/v3/"+call, strings.NewReader(body)))
	sum := sha256.Sum256([]byte(body))
	hash := hex.EncodeToString(sum[:])
	req.Header.Set("X-Amz-Content-Sha256", hash)
	Must(t, v4.NewSigner().SignHTTP(context.Background(), m.credentials(), req, hash, "s3", m.Region, time.Now()))
	resp, err := Client.Do(req)
	Must(t, err)
	defer resp.Body.Close()
	if reply, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
		t.Fatalf("MinIO answered %s with %s: %s", call, resp.Status, reply)
	}
}
