package config

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/registrygate/registry-gate/internal/dialect"
)

const mask = "********"

var (
	secretWords = strings.Fields("secret passw pwd accountkey privatekey apikey licensekey sessiontoken connectionstring sentrydsn")
	headerWords = strings.Fields("auth token key cookie signature")
)

// isSecret reports whether a setting is a secret or lies below one, misspelt forms such as account.key included.
func isSecret(setting string) bool {
	holds := func(text string, words []string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
	}
	plain := separators.Replace(strings.ToLower(setting))
	_, header, _ := strings.Cut(plain, "headers")
	return holds(plain, secretWords) || holds(header, headerWords)
}

// contents matches PEM, htpasswd, JSON, a connection string, and any of them in base64.
var contents = regexp.MustCompile(`-----BEGIN|:\$|\{|^map\[|^\[[^:\d]|(?i:key|signature)=.*;|;.*(?i:key|signature)=|^[A-Za-z0-9+][A-Za-z0-9+/\s]{63,}=*\s*$`)

// HoldsContents reports whether a path or an address looks like the key or the logins that belong elsewhere, which
// must not be quoted.
func HoldsContents(text string) bool {
	return len(text) > 1024 || contents.MatchString(text)
}

// hasPublicKeys reports whether this parameter is meant to be a map. Any other may be a secret that YAML took for one.
func hasPublicKeys(setting string) bool {
	return slices.Contains([]string{".credentials", ".readonly", ".uploadpurging"}, path.Ext(setting))
}

// publicParameters may be shown. Parameters have any name, so one that is not listed could be a misspelt secret.
var publicParameters = strings.Fields(`
	accelerate accountname age autoredirect autoredirectpath awsregion baseurl blobdescriptor blobdescriptorsize bucket
	checksum_algorithm checksum_disabled chunksize client_email client_id clientid concurrencylimit container
	credentials_type disable dryrun duration enabled encrypt environment expirydelay forcepathstyle host interval
	ipfilteredby issuer jwks keyfile keyid layerinfo legacyrootprefix loglevel max_retries maxconcurrency
	maxrequestspersecond maxretries maxthreads multipartcopychunksize multipartcopymaxconcurrency
	multipartcopythresholdsize objectacl objectownership parallelwalk path pathstyle project_id realm region
	regionendpoint retry_delay rootcertbundle rootdirectory scheme secure service serviceurl signingalgorithms skipverify
	storageclass tenant_id tenantid trimlegacyrootprefix trimpathprefix type universe_domain usedualstack
	usefipsendpoint useragent v4auth`)

// Setting is one effective value, fit to be shown.
type Setting struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

// Settings returns every leaf of the effective config, sorted, with secrets masked.
func (c *Config) Settings() []Setting {
	var all []Setting
	var walk func(v Value, f *dialect.Field, key string)
	walk = func(v Value, f *dialect.Field, key string) {
		children := v.children()
		untyped := f.Type == dialect.Anything
		opaque := untyped && v.Kind() == Map && !v.BuiltByVariables() && !hasPublicKeys(v.setting)
		if len(children) == 0 || opaque || isSecret(v.setting) {
			public := !untyped || !opaque && slices.Contains(publicParameters, strings.ToLower(key))
			all = append(all, Setting{v.setting, v.shown(public), oneLine(v.Source())})
			return
		}
		for _, child := range children {
			name := child
			if v.Kind() == List {
				name = key
			}
			walk(v.Get(child), cmp.Or(f.Child(child), f.Elem, anything), name)
		}
	}
	for _, key := range c.root.Keys() {
		walk(c.Get(key), c.Dialect.Config.Schema.Child(key), key)
	}
	return all
}

var (
	userinfo = regexp.MustCompile(`(?s)^(\w+://).*@|^[^/]*:.*@`)
	query    = regexp.MustCompile(`(://[^?]*\?).+`)
	// A webhook's path is often its only credential.
	hookPath   = regexp.MustCompile(`^((\w+://)?[^/]*/).+`)
	hookURL    = regexp.MustCompile(`^notifications\.endpoints\.\d+\.url$`)
	sentHeader = regexp.MustCompile(`^(notifications|health)\..*\.headers\.`)
)

func (v Value) shown(public bool) string {
	text := v.Text()
	switch kind := v.Kind(); {
	case kind == Null:
		return "null"
	case text == "":
		return `""`
	case kind == Map && len(v.node.fields) == 0:
		return "{}"
	case kind == List && len(v.node.items) == 0:
		return "[]"
	case isSecret(v.setting) || sentHeader.MatchString(v.setting) || !public && kind != Bool || HoldsContents(text):
		return mask
	}
	text = query.ReplaceAllString(userinfo.ReplaceAllString(text, "${1}"+mask+"@"), "${1}"+mask)
	if hookURL.MatchString(v.setting) {
		text = hookPath.ReplaceAllString(text, "${1}"+mask)
	}
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) || text != strings.TrimSpace(text) {
		return strconv.Quote(text)
	}
	return text
}

// secretVariables are read by the cloud SDKs.
var secretVariables = []string{
	"AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN",
	"AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PASSWORD", "AZURE_PASSWORD",
}

// Secrets returns every secret value, longest first, so that output can be scrubbed as a last resort.
func (c *Config) Secrets() []string {
	all := slices.Clone(c.secrets)
	for _, name := range secretVariables {
		all = append(all, c.env[name])
	}
	for v := range c.root.all() {
		switch kind := v.Kind(); {
		case kind != String && kind != Int && kind != Float:
		case isSecret(v.setting):
			all = append(all, v.node.text, v.node.written)
		default:
			if u, err := url.Parse(v.node.text); err == nil {
				password, _ := u.User.Password()
				all = append(all, password)
			}
		}
	}
	all = slices.DeleteFunc(all, func(s string) bool { return strings.TrimSpace(s) == "" })
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	return slices.Compact(all)
}

// withoutSecretTails drops the keys that a comma cut from an unquoted secret, as in {password: abc,def}.
func (d decoder) withoutSecretTails(pairs []pair, f *dialect.Field, p place) []pair {
	var kept []pair
	for _, next := range pairs {
		if len(kept) > 0 && next.value.kind == Null && f.Child(next.key.text) == nil && !slices.Contains(publicParameters, next.key.text) {
			if last := kept[len(kept)-1]; isSecret(last.key.text) && last.key.line() == next.key.line() {
				cut := d.below(p, last.key.text, last.key)
				d.add(at(cut.setting, cut.source).Ignored("a comma cuts the value of "+safeName(cut.setting)+" short", "put the value in quotes"))
				continue
			}
		}
		kept = append(kept, next)
	}
	return kept
}

// safeName cuts a name where it stops looking like one: with a space missing, "secretkey:abc" is a key.
func safeName(name string) string {
	const longest = 100
	for i, r := range name {
		if i >= longest || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.", r) {
			return name[:i] + "…"
		}
	}
	return name
}

// oneLine keeps the name of a file or a variable from breaking or flooding the report that it is part of.
func oneLine(text string) string {
	const longest = 5000
	if len(text) > longest {
		text = text[:longest] + "…"
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
