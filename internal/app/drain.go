package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/registrygate/registry-gate/internal/front"
)

// maxListed bounds the uploads in the text report; the JSON report has them all.
const maxListed = 50

// AdminOptions are the flags that `drain` and `undrain` share.
type AdminOptions struct {
	Socket string
	// Timeout is how long the gate may take to answer, on top of any wait.
	Timeout time.Duration
	JSON    bool
}

// Drain asks a running gate to leave service, and fails if it refuses.
func Drain(ctx context.Context, env Env, o AdminOptions, wait time.Duration, force bool) error {
	o.Timeout += wait
	query := url.Values{"wait": {wait.String()}, "force": {strconv.FormatBool(force)}}
	return administer(ctx, env, o, "/drain?"+query.Encode(), func(r front.DrainResult) { printDrain(env.Stdout, r) })
}

// Undrain puts a running gate back in service.
func Undrain(ctx context.Context, env Env, o AdminOptions) error {
	return administer(ctx, env, o, "/undrain", func(front.DrainResult) { fmt.Fprintln(env.Stdout, "undrained") })
}

func administer(ctx context.Context, env Env, o AdminOptions, path string, printText func(front.DrainResult)) error {
	if o.Socket == "" {
		return Usage("give --admin-socket the path that `serve` was given")
	}
	result, err := callAdmin(ctx, o, path)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("may not use %s: run this as the gate's user", o.Socket)
	case err != nil && ctx.Err() != nil:
		return Failed(ExitUnknown, errors.New("interrupted before the gate answered"))
	case err != nil:
		return Failed(ExitUnknown, fmt.Errorf("no gate answered on %s: %w", o.Socket, err))
	case o.JSON:
		if err := json.NewEncoder(env.Stdout).Encode(result); err != nil {
			return err
		}
	default:
		printText(result)
	}
	if !result.OK {
		return Exit(ExitNo)
	}
	return nil
}

func callAdmin(ctx context.Context, o AdminOptions, path string) (result front.DrainResult, err error) {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", o.Socket)
		},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://gate"+path, nil)
	if err != nil {
		return result, err
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return result, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK || json.NewDecoder(reply.Body).Decode(&result) != nil || result.Uploads == nil {
		return result, fmt.Errorf("the reply, with status %d, is not a gate's", reply.StatusCode)
	}
	return result, nil
}

func printDrain(w io.Writer, r front.DrainResult) {
	open := fmt.Sprintf("%d uploads are open", len(r.Uploads))
	if len(r.Uploads) == 1 {
		open = "1 upload is open"
	}
	switch {
	case r.Interrupted:
		fmt.Fprintln(w, "not drained: an undrain called this off")
		return
	case r.OK && r.Unguarded:
		fmt.Fprintln(w, "drained, unguarded: without --front this gate cannot see uploads")
		return
	case r.OK && len(r.Uploads) == 0:
		fmt.Fprintln(w, "drained")
		return
	case r.OK:
		fmt.Fprintln(w, "drained by force:", open)
	case r.Draining:
		fmt.Fprintln(w, "out of service already, but", open)
	default:
		fmt.Fprintln(w, "not drained:", open)
	}

	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "REPOSITORY\tID\tAGE")
	for _, u := range r.Uploads[:min(len(r.Uploads), maxListed)] {
		if u.ID == "" {
			u.ID = "(starting)"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", u.Repository, u.ID, time.Duration(u.AgeSeconds)*time.Second)
	}
	table.Flush()
	if more := len(r.Uploads) - maxListed; more > 0 {
		fmt.Fprintf(w, "and %d more; --output json lists them all\n", more)
	}
	if !r.OK {
		fmt.Fprintln(w, "use --wait DURATION to wait, or --force to go ahead")
	}
}
