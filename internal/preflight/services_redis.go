package preflight

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/dialect"
	"github.com/registrygate/registry-gate/internal/storehttp"
)

func redisService(in serviceInput) ([]health.Check, []health.Finding) {
	section, rules := in.cfg.Get("redis"), in.cfg.Dialect.Services.Redis
	cache := in.cfg.Get("storage", "cache", "blobdescriptor")
	if cache.Kind() == config.Absent {
		cache = in.cfg.Get("storage", "cache", "layerinfo")
	}
	// With its database, GitLab's registry has no use for this cache.
	used := cache.Text() == "redis" && !usesDatabase(in.cfg)

	at, addrs := redisAddresses(section, rules)
	if len(addrs) == 0 {
		if !used {
			return nil, nil
		}
		fix := "set redis.addr to host:port (this registry does not read redis.addrs)"
		if rules.AddrsIsList {
			fix = "set redis.addrs to a list, [host:port] (this registry does not read redis.addr)"
		}
		return nil, []health.Finding{at.Invalid(
			fmt.Sprintf("%s is redis, but %s is not set", cache.Setting(), at.Setting()), fix+", or cache in memory with inmemory")}
	}

	secure, findings := redisTLS(section.Get("tls"), rules, used)
	for i := range findings {
		if findings[i].Check == "" {
			findings[i].Check = "redis"
		}
	}
	if !used || health.Worst(findings) != health.ImpactNone {
		return nil, findings
	}

	// A list in one text is a fork's way to name sentinels, and how it logs in is not known.
	connectOnly := rules.ConnectOnly || !rules.AddrsIsList && len(addrs) > 1
	client := redisClient{tls: secure, timeout: in.timeout, connectOnly: connectOnly, sparePassword: rules.SparePasswordIsHarmless}
	check := in.startupCheck("redis", func(ctx context.Context) []health.Finding {
		err := client.reachAny(ctx, section, addrs)
		if err == nil {
			return nil
		}
		setting, fix := at, "start Redis, or correct its address"
		if refusedLogin(err) {
			setting, fix = section.Get("password"), "correct the user name and password"
		}
		return []health.Finding{warningAt(setting, health.RedisUnreachable,
			"the registry works without its cache, but more slowly: "+storehttp.Clean(err.Error()), fix)}
	})
	check.Impact = health.ImpactNone
	return []health.Check{check}, findings
}

func redisAddresses(section config.Value, rules dialect.Redis) (config.Value, []string) {
	if !rules.AddrsIsList {
		addr := section.Get("addr")
		return addr, strings.FieldsFunc(addr.Text(), func(r rune) bool { return r == ',' })
	}
	var addrs []string
	for _, item := range section.Get("addrs").Items() {
		addrs = append(addrs, item.Text())
	}
	return section.Get("addrs"), addrs
}

// redisTLS returns nil if the registry would use plain TCP.
func redisTLS(section config.Value, rules dialect.Redis, used bool) (*tls.Config, []health.Finding) {
	certificate, key, cas := section.Get("certificate"), section.Get("key"), section.Get(rules.CAs)
	some, both := certificate.Text()+key.Text() != "", certificate.Text() != "" && key.Text() != ""
	if rules.CAs == "" || !some && (!rules.CAsVerifyServer || len(cas.Items()) == 0) {
		return nil, nil
	}

	secure := &tls.Config{}
	var findings []health.Finding
	if both || some && rules.HalfPairIsFatal {
		var pair tls.Certificate
		pair, findings = loadKeyPair(section)
		secure.Certificates = []tls.Certificate{pair}
	} else if some {
		findings = append(findings, section.Ignored("no client certificate is sent to Redis unless both certificate and key are set", "set both"))
	}
	pool, unusable := loadCAFiles(cas)
	if rules.CAsVerifyServer {
		secure.RootCAs = pool
	}
	// A bad CA file leaves the registry without Redis, which stops it only if the cache needs it.
	for _, f := range unusable {
		if !used {
			f.Impact = health.ImpactNone
		}
		findings = append(findings, f)
	}
	return secure, findings
}
