package harness

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Image makes an image with one random layer of about size bytes.
func Image(size int64) v1.Image {
	return sure(random.Image(size, 1))
}

// Push sends image to a reference such as 127.0.0.1:5000/app:v1. Nothing is retried.
func Push(ctx context.Context, reference string, image v1.Image, options ...remote.Option) error {
	tag, err := name.NewTag(reference, name.Insecure)
	if err != nil {
		return err
	}
	return remote.Write(tag, image, clientOptions(ctx, options)...)
}

// Pull fetches the manifest, config and layers of a reference, and checks that they are want's. Nothing is retried.
func Pull(ctx context.Context, reference string, want v1.Image, options ...remote.Option) error {
	tag, err := name.NewTag(reference, name.Insecure)
	if err != nil {
		return err
	}
	image, err := remote.Image(tag, clientOptions(ctx, options)...)
	if err != nil {
		return err
	}
	if got, err := image.Digest(); err != nil {
		return err
	} else if got != sure(want.Digest()) {
		return fmt.Errorf("%s is another image: %s", reference, got)
	}
	if _, err := image.RawConfigFile(); err != nil {
		return err
	}
	layers, err := image.Layers()
	if err != nil {
		return err
	}
	for _, layer := range layers {
		content, err := layer.Compressed() // checks the digest as it is read
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, content)
		_ = content.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// Listed checks that the registry lists the tag of a reference.
func Listed(ctx context.Context, reference string, options ...remote.Option) error {
	tag, err := name.NewTag(reference, name.Insecure)
	if err != nil {
		return err
	}
	tags, err := remote.List(tag.Repository, clientOptions(ctx, options)...)
	if err == nil && !slices.Contains(tags, tag.TagStr()) {
		return fmt.Errorf("%s is not among the tags %q", reference, tags)
	}
	return err
}

func clientOptions(ctx context.Context, more []remote.Option) []remote.Option {
	return append([]remote.Option{
		remote.WithContext(ctx),
		remote.WithTransport(Client.Transport),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}),
		remote.WithRetryPredicate(func(error) bool { return false }),
		remote.WithRetryStatusCodes(0),
	}, more...)
}
