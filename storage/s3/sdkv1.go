package s3

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"io"
	"net/http"
	"path"
	"strings"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// actAsV1 makes an operation's request the one that SDK v1 would send. Stores that accept the registry have refused
// each of the things that SDK v2 adds.
func (d *Driver) actAsV1(stack *middleware.Stack) error {
	// A batch delete gets a checksum whatever the client's options say. Other operations may lack this middleware.
	_, _ = stack.Finalize.Remove("AWSChecksum:ComputeInputPayloadChecksum")
	operation, signer := stack.ID(), "Signing"
	if _, ok := stack.Finalize.Get(signer); !ok {
		signer = (*v4.PresignHTTPRequestMiddleware)(nil).ID()
	}
	return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("ActAsV1",
		func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
			req := in.Request.(*smithyhttp.Request)
			d.rewriteAsV1(req, operation)
			if operation == "PutObject" || operation == "UploadPart" || operation == "DeleteObjects" {
				hash, err := hashBody(req)
				if err != nil {
					return middleware.FinalizeOutput{}, middleware.Metadata{}, err
				}
				ctx = v4.SetPayloadHash(ctx, hash)
			}
			return next.HandleFinalize(ctx, in)
		}), signer, middleware.Before)
}

func (d *Driver) rewriteAsV1(req *smithyhttp.Request, operation string) {
	for _, name := range []string{"Amz-Sdk-Invocation-Id", "Amz-Sdk-Request", "Accept-Encoding"} {
		req.Header.Del(name)
	}
	if operation == "UploadPart" || req.Method == http.MethodPost && operation != "CreateMultipartUpload" {
		req.Header.Del("Content-Type")
	}
	req.Header.Set("User-Agent", strings.TrimSpace("registry-gate "+d.options.UserAgent))

	query := req.URL.Query()
	query.Del("x-id")
	req.URL.RawQuery = query.Encode()
	// SDK v1 cleans the path, though not a prefix in the query.
	end := ""
	if operation == "HeadObject" && strings.HasSuffix(req.URL.Path, "/") {
		end = "/"
	}
	req.URL.Path = path.Clean("/"+req.URL.Path) + end
	if req.URL.RawPath != "" {
		req.URL.RawPath = path.Clean("/"+req.URL.RawPath) + end
	}
}

// hashBody adds Content-MD5, and the SHA-256 that SDK v2 leaves out of the signature under TLS.
func hashBody(req *smithyhttp.Request) (string, error) {
	digest, hash := md5.New(), sha256.New()
	if body := req.GetStream(); body != nil {
		if _, err := io.Copy(io.MultiWriter(digest, hash), body); err != nil {
			return "", err
		}
		if err := req.RewindStream(); err != nil {
			return "", err
		}
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	req.Header.Set("Content-MD5", base64.StdEncoding.EncodeToString(digest.Sum(nil)))
	req.Header.Set("X-Amz-Content-Sha256", sum)
	return sum, nil
}
