package differential

import (
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf16"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

var fileCases = []testCase{
	{name: "byte-order mark", want: works, arrange: replace("version:", "\ufeffversion:")},
	{name: "CRLF", want: works, arrange: replace("\n", "\r\n")},
	{name: "UTF-16, little-endian", want: works, arrange: inUTF16(binary.LittleEndian, "\ufeff")},
	{name: "UTF-16, big-endian", want: works, arrange: inUTF16(binary.BigEndian, "\ufeff")},
	{name: "UTF-16 without a byte-order mark", want: fatal, arrange: inUTF16(binary.LittleEndian, "")},
	{name: "Latin-1 in a comment", want: fatal, yaml: "# caf\xe9 registry"},
	{name: "comments", want: works, arrange: replace("\n", " # as agreed\n")},
	{name: "anchors and merges", want: works, flags: expectImages,
		arrange: rewrite("version: 0.1\nlog: {fields: &disk {rootdirectory: %s}}\nstorage:\n  filesystem:\n    <<: *disk\n")},
	{name: "alias without an anchor", want: fatal, yaml: "log: *defaults"},
	{name: "tabs as indentation", want: fatal, arrange: replace("    rootdirectory", "\trootdirectory")},
	{name: "tab after a colon", want: works, arrange: replace("rootdirectory: ", "rootdirectory:\t")},
	{name: "one line of JSON in a `.conf` file", want: works, flags: expectImages, arrange: each(
		rewrite(`{"version":"0.1","storage":{"filesystem":{"rootdirectory":%q}}}`), func(r *rig) { r.fileName = "registry.conf" })},
	{name: "a second document", want: works, yaml: "---\nstorage: {s3: {}}"},
	{name: "repeated `storage`, the last one good", want: works, flags: expectImages, arrange: replace("storage:\n", "storage: {s3: {}}\nstorage:\n")},
	{name: "repeated `storage`, the last without a driver", want: fatal, yaml: "storage: {delete: {enabled: true}}"},
	{name: "a vendor's own section", want: warns("config_ignored"), yaml: "vendor: {tier: gold}"},
	{name: "empty file", want: fatal, arrange: func(r *rig) { r.edit = func(string) string { return "" } }},
	{name: "unclosed quote", want: fatal, yaml: `log: {level: "info}`},
	{name: "no `version`", want: fatal, arrange: replace("version: 0.1\n", "")},
	{name: "`version: 0.2`", want: fatal, arrange: replace("version: 0.1", "version: 0.2")},
	{name: "quoted `version`", want: works, arrange: replace("version: 0.1", `version: "0.1"`)},
	{name: "`Storage` in upper case", want: fatal, arrange: replace("storage:", "Storage:")},
	{name: "`Filesystem` in upper case", want: noStart("driver_unsupported"), arrange: replace("filesystem:", "Filesystem:")},
	{name: "`Log` in upper case", want: warns("config_ignored"), yaml: "Log: {level: loud}"},
	{name: "`redirect` outside `storage`", want: warns("config_ignored"), yaml: "redirect: {disable: true}"},
	{name: "quoted number in a fixed field", want: fatal, yaml: `health: {storagedriver: {threshold: "3"}}`},
	{name: "quoted boolean in a fixed field", want: fatal, yaml: `http: {relativeurls: "true"}`},
	{name: "`yes` as a boolean", want: works, yaml: "http: {relativeurls: yes}"},
	{name: "duration in days", want: fatal, yaml: "http: {draintimeout: 1d}"},
	{name: "unknown log level", want: fatal, yaml: "log: {level: verbose}"},
	{name: "unknown log formatter", want: fatal, yaml: "log: {formatter: xml}"},
	{name: "`swift` driver", want: noStart("driver_unsupported"), only: h.V31, arrange: replace("filesystem:", "swift:")},
	{name: "two drivers in the file", want: fatal, storage: "s3: {bucket: images}"},
}

var variableCases = []testCase{
	{name: "variable that overrides the file", want: works, set: params{"rootdirectory": "/dev/null"}, flags: expectImages,
		arrange: func(r *rig) { r.setenv("REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY", r.root) }},
	{name: "second driver from a variable", want: fatal, env: []string{"REGISTRY_STORAGE_S3_BUCKET=images"}},
	{name: "driver replaced by `REGISTRY_STORAGE`", want: works, flags: expectImages, arrange: func(r *rig) {
		r.driver = "s3"
		r.env = append(r.env, "REGISTRY_STORAGE=filesystem", "REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY="+r.root)
	}},
	{name: "secret that starts with `@`", want: fatal, env: []string{"REGISTRY_HTTP_SECRET=@" + h.HTTPSecret}},
	{name: "secret that reads as a map", want: fatal, env: []string{"REGISTRY_HTTP_SECRET=a: " + h.HTTPSecret}},
	{name: "numeric secret", want: works, env: []string{"REGISTRY_HTTP_SECRET=0123456789"}},
	{name: "secret in a `_FILE` variable", want: warns("config_ignored"), env: []string{"REGISTRY_HTTP_SECRET_FILE=/run/secrets/http"}},
	{name: "service links", want: works, env: []string{"REGISTRY_PORT=tcp://10.0.0.7:5000", "REGISTRY_SERVICE_HOST=10.0.0.7",
		"REGISTRY_SERVICE_PORT=5000", "REGISTRY_PORT_5000_TCP_ADDR=10.0.0.7"}},
	{name: "service links of a Service named `registry-storage`", want: fatal,
		env: []string{"REGISTRY_STORAGE_PORT=tcp://10.0.0.8:9000", "REGISTRY_STORAGE_SERVICE_HOST=10.0.0.8"}},
	{name: "read-only mode from a nested variable", want: fatal, env: []string{"REGISTRY_STORAGE_MAINTENANCE_READONLY_ENABLED=true"}},
	{name: "read-only mode from a variable's JSON", want: noPush("").except(readOnlyMode), env: []string{`REGISTRY_STORAGE_MAINTENANCE_READONLY={"enabled":true}`}},
	{name: "variable aimed inside the file's `readonly`", want: warns("config_ignored"), storage: "maintenance: {readonly: {enabled: false}}",
		env: []string{"REGISTRY_STORAGE_MAINTENANCE_READONLY_ENABLED=true"}},
	{name: "list index out of range", want: fatal, on28: warns("config_ignored"), env: []string{"REGISTRY_NOTIFICATIONS_ENDPOINTS_2_NAME=audit"}},
}

var optionCases = []testCase{
	{name: "quoted `redirect.disable`", want: fatal, storage: `redirect: {disable: "true"}`},
	{name: "quoted `delete.enabled`", want: warns("config_ignored"), storage: `delete: {enabled: "true"}`},
	{name: "quoted `readonly.enabled`", want: fatal, storage: `maintenance: {readonly: {enabled: "true"}}`},
	{name: "`uploadpurging` without `dryrun`", want: fatal, storage: "maintenance: {uploadpurging: {enabled: true, age: 168h, interval: 24h}}"},
	{name: "`uploadpurging` turned off", want: works, storage: "maintenance: {uploadpurging: {enabled: false}}"},
	{name: "unknown cache", want: warns("config_ignored"), storage: "cache: {blobdescriptor: memcached}"},
	{name: "`storage.tag`", want: works, on28: fatal, storage: "tag: {concurrencylimit: 8}"},
	{name: "negative `tag.concurrencylimit`", want: fatal, storage: "tag: {concurrencylimit: -1}"},
	{name: "unknown storage middleware", want: fatal, yaml: "middleware: {storage: [{name: fastly}]}"},
	{name: "redirect middleware to a CDN that is down", want: noPull("not_verified").except(notVerified), arrange: func(r *rig) {
		r.yaml = "middleware: {storage: [{name: redirect, options: {baseurl: 'http://" + h.FreeAddr(r.t) + "'}}]}"
	}},
	{name: "bad pattern in `validation`", want: fatal, yaml: "validation: {manifests: {urls: {allow: ['^https://(']}}}"},
	{name: "unparsable `http.host`", want: fatal, yaml: "http: {host: 'https://registry example'}"},
	{name: "unknown `http.net`", want: fatal, yaml: "http: {net: udp}"},
	{name: "no `http.secret`", want: warns("secret_unset"), arrange: replace("http:\n  secret: "+h.HTTPSecret+"\n", "")},
}

func replace(old, text string) func(*rig) {
	return func(r *rig) {
		r.edit = func(config string) string { return strings.ReplaceAll(config, old, text) }
	}
}

// rewrite replaces the whole file with format, which takes the root directory.
func rewrite(format string) func(*rig) {
	return func(r *rig) {
		r.edit = func(string) string { return fmt.Sprintf(format, r.root) }
	}
}

func inUTF16(order binary.AppendByteOrder, mark string) func(*rig) {
	return func(r *rig) {
		r.edit = func(config string) string {
			var encoded []byte
			for _, unit := range utf16.Encode([]rune(mark + config)) {
				encoded = order.AppendUint16(encoded, unit)
			}
			return string(encoded)
		}
	}
}
