package preflight

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/storehttp"
)

// redisClient speaks just enough of Redis's protocol to log in and ping.
type redisClient struct {
	tls                        *tls.Config
	timeout                    time.Duration
	connectOnly, sparePassword bool
}

// redisRefusal keeps only the code of an error reply, as the rest may quote the password.
type redisRefusal struct{ command, code string }

func (r redisRefusal) Error() string { return "it answered " + r.code + " to " + r.command }

func refusedLogin(err error) bool {
	r, ok := errors.AsType[redisRefusal](err)
	return ok && (r.command == "AUTH" || r.code == "NOAUTH")
}

// reachAny tries all addresses at once, since one sentinel or one node of a cluster is enough. It returns the first's error.
func (c redisClient) reachAny(ctx context.Context, section config.Value, addrs []string) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	errs, done := make([]error, len(addrs)), make(chan int, len(addrs))
	for i, addr := range addrs {
		go func() {
			errs[i] = c.reach(ctx, section, addr, len(addrs) > 1)
			done <- i
		}()
	}
	for range addrs {
		if errs[<-done] == nil {
			return nil
		}
	}
	return errs[0]
}

func (c redisClient) reach(ctx context.Context, section config.Value, addr string, cluster bool) error {
	if name := section.Get("mastername").Text(); name != "" && !c.connectOnly {
		master, err := c.session(ctx, addr, section.Get("sentinelusername").Text(), section.Get("sentinelpassword").Text(),
			[]string{"SENTINEL", "get-master-addr-by-name", name})
		if err != nil {
			return err
		}
		if len(master) != 2 {
			return fmt.Errorf("the sentinel at %s knows no master %q", addr, name)
		}
		addr, cluster = net.JoinHostPort(master[0], master[1]), false
	}
	commands := [][]string{{"PING"}}
	if db := section.Get("db").Int(); db != 0 && !cluster {
		commands = append(commands, []string{"SELECT", strconv.FormatInt(db, 10)})
	}
	_, err := c.session(ctx, addr, section.Get("username").Text(), section.Get("password").Text(), commands...)
	return err
}

// session logs in, sends the commands and returns the last one's reply.
func (c redisClient) session(ctx context.Context, addr, user, password string, commands ...[]string) (reply []string, err error) {
	if strings.Contains(addr, "://") || strings.Contains(addr, "@") {
		return nil, errors.New("its address must be host:port, not a URL")
	}
	defer func() {
		if ctx.Err() != nil && err != nil {
			err = fmt.Errorf("the server at %s did not answer within %s", addr, c.timeout)
		} else if err != nil {
			err = fmt.Errorf("cannot use %s: %w", addr, withoutAddresses(err))
		}
	}()
	network := "tcp"
	if strings.HasPrefix(addr, "/") {
		network = "unix"
	}
	dial := (&net.Dialer{}).DialContext
	if c.tls != nil {
		dial = (&tls.Dialer{Config: c.tls}).DialContext
	}
	conn, err := dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if c.connectOnly {
		return nil, nil
	}

	replies := bufio.NewReader(io.LimitReader(conn, 64<<10))
	if password != "" {
		login := []string{"AUTH", password}
		if user != "" {
			login = []string{"AUTH", user, password}
		}
		_, err := redisCommand(conn, replies, login)
		spare := c.sparePassword && errors.Is(err, redisRefusal{"AUTH", "ERR"})
		if err != nil && !spare {
			return nil, err
		}
	}
	for _, command := range commands {
		if reply, err = redisCommand(conn, replies, command); err != nil {
			return nil, err
		}
	}
	return reply, nil
}

// withoutAddresses drops the local port from a network error, which would make each message differ from the last.
func withoutAddresses(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		if dns, ok := errors.AsType[*net.DNSError](err); ok {
			return errors.New("cannot resolve it: " + storehttp.Clean(dns.Err))
		}
		return op.Err
	}
	return err
}

var redisErrorCode = regexp.MustCompile(`^-[A-Z]{1,20}`)

// redisCommand returns the lines of a reply that is a status or a flat array of one-line texts.
func redisCommand(w io.Writer, r *bufio.Reader, command []string) ([]string, error) {
	request := fmt.Appendf(nil, "*%d\r\n", len(command))
	for _, word := range command {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(word), word)
	}
	if _, err := w.Write(request); err != nil {
		return nil, err
	}
	line, err := r.ReadString('\n')
	switch {
	case errors.Is(err, io.EOF):
		return nil, errors.New("it closed the connection; it may want TLS")
	case err != nil:
		return nil, err
	case line[0] == '+':
		return []string{strings.TrimSpace(line[1:])}, nil
	case redisErrorCode.MatchString(line):
		return nil, redisRefusal{command[0], redisErrorCode.FindString(line)[1:]}
	case line[0] != '*':
		return nil, errors.New("it does not speak Redis's protocol")
	}
	count, _ := strconv.Atoi(strings.TrimSpace(line[1:]))
	var items []string
	for i := range 2 * min(count, 16) {
		if line, err = r.ReadString('\n'); err != nil {
			return nil, err
		}
		// Each text follows a line with its length.
		if i%2 == 1 {
			items = append(items, strings.TrimSpace(line))
		}
	}
	return items, nil
}
