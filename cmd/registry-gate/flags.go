package main

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/registrygate/registry-gate/internal/dialect"
)

// setFromEnvironment gives each flag that the command line left out the value of its GATE_ variable.
// An empty variable counts as unset, as templates often leave them so.
func setFromEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		name := "GATE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		text := os.Getenv(name)
		if f.Changed || text == "" || f.Name == "help" {
			return
		}
		values := []string{text}
		if c, ok := f.Value.(*checked); ok && c.repeatable || f.Value.Type() == "stringArray" {
			values = strings.Split(text, ",")
		}
		for _, value := range values {
			if err := flags.Set(f.Name, value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", name, err))
			}
		}
	})
	return errors.Join(errs...)
}

// checked is a flag whose text is judged as it is set.
type checked struct {
	kind string
	text string
	set  func(string) error

	repeatable bool
}

func (c *checked) Type() string   { return c.kind }
func (c *checked) String() string { return c.text }

func (c *checked) Set(text string) error {
	c.text = text
	return c.set(text)
}

// choiceVar defines a flag that takes one of choices. Its default is *p.
func choiceVar(flags *pflag.FlagSet, p *string, name, usage string, choices ...string) {
	flags.Var(&checked{kind: strings.Join(choices, "|"), text: *p, set: func(text string) error {
		if !slices.Contains(choices, text) {
			return fmt.Errorf("use one of %s", strings.Join(choices, ", "))
		}
		*p = text
		return nil
	}}, name, usage)
}

// outputVar defines --output, and sets *asJSON by it.
func outputVar(flags *pflag.FlagSet, asJSON *bool) {
	flags.VarP(&checked{kind: "text|json", text: "text", set: func(text string) error {
		if text != "text" && text != "json" {
			return errors.New("use text or json")
		}
		*asJSON = text == "json"
		return nil
	}}, "output", "o", "the report's format")
}

// registryVar defines --registry.
func registryVar(flags *pflag.FlagSet, p **dialect.Dialect, byDefault string) {
	flags.Var(&checked{kind: "version", set: func(text string) (err error) {
		*p, err = dialect.Parse(text)
		return err
	}}, "registry", "whose rules apply: distribution:2.8, distribution:3.0, distribution:3.1 or gitlab (default: "+byDefault+")")
}

// durationVar defines a flag that takes a duration of at least least.
func durationVar(flags *pflag.FlagSet, p *time.Duration, name string, value, least time.Duration, usage string) {
	*p = value
	shown := ""
	if value != 0 {
		shown = value.String()
	}
	flags.Var(&checked{kind: "duration", text: shown, set: func(text string) (err error) {
		if *p, err = time.ParseDuration(text); err != nil {
			return errors.New("use a number with a unit, such as 500ms, 30s or 5m")
		}
		if *p < least {
			return fmt.Errorf("use %s or more", least)
		}
		return nil
	}}, name, usage)
}

// urlVar defines a flag that takes an HTTP or HTTPS address.
func urlVar(flags *pflag.FlagSet, p *string, name, usage string) {
	flags.Var(&checked{kind: "URL", set: func(text string) error {
		*p = text
		return checkURL(text)
	}}, name, usage)
}

func checkURL(text string) error {
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("use a URL that starts with http:// or https://")
	}
	return nil
}

// listenVar defines a flag that takes HOST:PORT, where the host may be empty.
func listenVar(flags *pflag.FlagSet, p *string, name, value, usage string) {
	*p = value
	flags.Var(&checked{kind: "address", text: value, set: func(text string) error {
		_, port, err := net.SplitHostPort(text)
		if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
			return errors.New("use HOST:PORT or :PORT")
		}
		*p = text
		return nil
	}}, name, usage)
}
