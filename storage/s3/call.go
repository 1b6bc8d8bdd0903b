package s3

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// operation is what sorting an error needs to know about the call that got it.
type operation struct {
	name string
	// right is the IAM action that allows it, if one does alone.
	right string
	reply replyKind
	// options is set if it carries the ACL, storage class and encryption.
	options bool
}

type replyKind int

const (
	noContent replyKind = iota
	objectContent
	document
	optionalDocument
)

var (
	opList     = operation{name: "ListObjects", right: "s3:ListBucket", reply: document}
	opGet      = operation{name: "GetObject", right: "s3:GetObject", reply: objectContent}
	opHead     = operation{name: "HeadObject", right: "s3:GetObject"}
	opPut      = operation{name: "PutObject", right: "s3:PutObject", options: true}
	opCopy     = operation{name: "CopyObject", reply: document, options: true}
	opStart    = operation{name: "CreateMultipartUpload", right: "s3:PutObject", reply: document, options: true}
	opPart     = operation{name: "UploadPart", right: "s3:PutObject"}
	opPartCopy = operation{name: "UploadPartCopy", reply: document}
	opUploads  = operation{name: "ListMultipartUploads", right: "s3:ListBucketMultipartUploads", reply: document}
	opParts    = operation{name: "ListParts", right: "s3:ListMultipartUploadParts", reply: document}
	opComplete = operation{name: "CompleteMultipartUpload", right: "s3:PutObject", reply: document}
	opAbort    = operation{name: "AbortMultipartUpload", right: "s3:AbortMultipartUpload"}
	opDelete   = operation{name: "DeleteObjects", right: "s3:DeleteObject", reply: optionalDocument}
)

// call makes one request and sorts its failure.
func call[In, Out any](ctx context.Context, d *Driver, op operation,
	method func(context.Context, *In, ...func(*s3.Options)) (*Out, error), input *In,
) (*Out, error) {
	if d.address != nil && d.address.beforeIP {
		return nil, d.unresolvable(d.address)
	}
	keys, err := d.identity.retrieve(ctx)
	if err != nil {
		return nil, err
	}
	x := &exchange{client: d.http, op: op, keys: keys, resends: !d.options.Rules.SDKv2}
	out, err := method(ctx, input, func(o *s3.Options) { o.HTTPClient, o.Credentials = x, x })
	switch {
	case err == nil:
		return out, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, d.sort(x, err)
}

// exchange is one request and what came back. The SDK's own errors lose too much: it invents a code for a reply that
// has none, and reads a web page as an empty listing.
type exchange struct {
	client *http.Client
	op     operation
	keys   aws.Credentials
	// resends is set if a body follows a redirect, as it does in SDK v1.
	resends bool

	// failure is why no whole reply came.
	failure error
	status  int
	header  http.Header
	// root is the name of the reply's outermost XML element.
	root    string
	refusal refusal
}

// refusal is S3's error document.
type refusal struct {
	Code, Message, Region, ArgumentName, Header string
}

const (
	// maxDocument is over twice a listing of 1000 keys of the greatest length.
	maxDocument  = 4 << 20
	maxRedirects = 10
	bucketList   = "ListAllMyBucketsResult"
)

var errUnexpectedReply = errors.New("the reply is not the operation's")

func (x *exchange) Retrieve(context.Context) (aws.Credentials, error) {
	return x.keys, nil
}

func (x *exchange) Do(req *http.Request) (*http.Response, error) {
	if x.resends && req.ContentLength > 0 {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return nil, err
		}
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		req.Body = io.NopCloser(bytes.NewReader(body))
	}
	resp, err := x.client.Do(req)
	if err != nil {
		x.failure = err
		return nil, err
	}
	x.status, x.header = resp.StatusCode, resp.Header
	succeeded := resp.StatusCode < http.StatusMultipleChoices
	if succeeded && x.op.reply == objectContent && !x.isPage() {
		return resp, nil
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxDocument))
	resp.Body.Close()
	if err != nil {
		x.failure = err
		return nil, err
	}
	if x.root = rootElement(body); x.root == "Error" {
		// What was read before any flaw in the document still counts.
		_ = xml.Unmarshal(body, &x.refusal)
	}
	if !succeeded || !x.expects(body) {
		return nil, errUnexpectedReply
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

// followRedirect follows as the registry's client does, to HTTPS for one. Amazon's redirects cannot work, as the
// signature stays behind, and they say more than the refusal that would come next.
func followRedirect(req *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects || req.Response.Header.Get("X-Amz-Bucket-Region") != "" || req.Response.Header.Get("Server") == "AmazonS3" {
		return http.ErrUseLastResponse
	}
	return nil
}

// expects is lenient about the names of documents, as SDK v1 is.
func (x *exchange) expects(body []byte) bool {
	switch {
	case x.op.reply == objectContent:
		return false
	case len(bytes.TrimSpace(body)) == 0:
		return x.op.reply != document
	case x.op.reply == noContent:
		return !x.isPage()
	}
	return x.root != "" && x.root != "Error" && x.root != bucketList && !strings.EqualFold(x.root, "html")
}

func (x *exchange) isPage() bool {
	return strings.HasPrefix(x.header.Get("Content-Type"), "text/html") && x.header.Get("X-Amz-Request-Id") == ""
}

func rootElement(body []byte) string {
	decoder := xml.NewDecoder(bytes.NewReader(body))
	for {
		token, err := decoder.Token()
		if err != nil {
			return ""
		}
		switch token := token.(type) {
		case xml.StartElement:
			return token.Name.Local
		case xml.Directive:
			if bytes.HasPrefix(bytes.ToLower(token), []byte("doctype html")) {
				return "html"
			}
		}
	}
}
