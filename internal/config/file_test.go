package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf16"
)

func toUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestMessyFilesKeepValuesAndLines(t *testing.T) {
	for name, file := range map[string]string{
		"byte-order mark":  "\ufeff" + base,
		"CRLF":             strings.ReplaceAll(base, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(base, "\n", "\r"),
		"UTF-16LE":         toUTF16(binary.LittleEndian, "\ufeff"+base),
		"UTF-16BE":         toUTF16(binary.BigEndian, "\ufeff"+base),
		"comments":         strings.ReplaceAll(base, "\n", "\t# é: [\n"),
		"JSON":             "{\"version\": \"0.1\",\n\t\"storage\": {\n\t\t\"filesystem\": {\"rootdirectory\": \"/data\"}}}",
		"repeated storage": "version: 0.1\nstorage: s3\nstorage: {filesystem: {rootdirectory: /data}}",
		"repeated key":     "version: 0.1\nstorage: {filesystem: {rootdirectory: /old,\n  rootdirectory: /data}}",
		"late merge":       "version: 0.1\nstorage: {filesystem: {rootdirectory: /old,\n  <<: {rootdirectory: /data}}}",
		"second document":  base + "---\n@",
		"largest":          base + strings.Repeat("#", maxBytes-len(base)),
	} {
		t.Run(name, func(t *testing.T) {
			c, findings := load(t, nil, file)
			expect(t, findings)
			if root := c.Get("storage", "filesystem", "rootdirectory"); root.Text() != "/data" || root.Source() != "config.yml:3" {
				t.Errorf("the root is %q from %q", root.Text(), root.Source())
			}
		})
	}
}

func TestUnreadableContentGetsOneMessage(t *testing.T) {
	bomb := func(level string) string {
		text := "a0: &a0 {k: v}\n"
		for i := 1; i < 40; i++ {
			text += fmt.Sprintf("a%d: &a%[1]d "+level+"\n", i, i-1)
		}
		return text
	}
	for name, c := range map[string]struct{ file, want string }{
		"empty":                  {"", "(config.yml)…is empty"},
		"only comments":          {"# version: 0.1\n", "is empty"},
		"prose":                  {"\nnot found", "(config.yml:2)…not a map"},
		"binary":                 {"\x7fELF\x02\x01\x00\x00", "is binary"},
		"oversized":              {base + strings.Repeat("#", maxBytes), "limit of 1 MiB"},
		"UTF-16 but no mark":     {toUTF16(binary.LittleEndian, base), "UTF-16 without a byte-order mark"},
		"Latin-1":                {base + "# caf\xe9\n", "(config.yml:4)…encoding"},
		"escape character":       {base + "\x1b[0m", "(config.yml:4)…control character"},
		"tab":                    {"version: 0.1\nstorage:\n\ts3: {}\n", "(config.yml:3)…tab"},
		"tab after a value":      {"version: 0.1\nlog:\n  level: info\n\tformatter: text\n", "(config.yml:4)…tab"},
		"tab in UTF-16":          {toUTF16(binary.BigEndian, "\ufeffversion: 0.1\r\nstorage:\r\n\ts3: {}\r\n"), "(config.yml:3)…tab"},
		"tab, with CR alone":     {"version: 0.1\rstorage:\r\ts3: {}\r", "(config.yml:3)…tab"},
		"bad indent":             {base + " delete: {}\n", "(config.yml:4)…expected key"},
		"first line":             {"version: a: b\n", "(config.yml:1)…mapping values"},
		"open quote":             {"version: '0.1\n" + base, "(config.yml:1)…quote"},
		"no space":               {base + "http:\n  net: tcp\n  addr:5000\n\n  host: h\n", "(config.yml:6)…a colon and a space"},
		"at sign":                {base + "http:\n  secret: @abc\n", "(config.yml:5)…in quotes"},
		"unknown alias":          {base + "http:\n  secret: *abc\n", "(config.yml:5)…alias"},
		"no-break spaces":        {"version: 0.1\nstorage:\n\u00a0\u00a0s3:\u00a0a: b: c\n", "(config.yml:3)…no-break space"},
		"one on the line before": {"version:\u00a00.1\nstorage: s3\n", "(config.yml:1)…no-break space"},
		"65 levels":              {base + "x-a: " + strings.Repeat("[", 64) + strings.Repeat("]", 64), "(config.yml:4)…limit of 64 levels"},
		"endless levels":         {strings.Repeat("[", 100_000), "limit of 64 levels"},
		"anchor in itself":       {base + "a: &a [*a]", "limit of 64 levels"},
		"alias bomb":             {bomb("[*a%[2]d, *a%[2]d]"), "aliases are expanded"},
		"merge bomb":             {bomb("{<<: [*a%[2]d, *a%[2]d]}"), "aliases are expanded"},
		"text bomb":              {"a: &a " + strings.Repeat("x", 500_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]", "aliases are expanded"},
	} {
		t.Run(name, func(t *testing.T) {
			start := time.Now()
			loaded, findings := load(t, nil, c.file)
			t.Log("took", time.Since(start))
			expect(t, findings, "config_invalid …"+c.want)
			if loaded != nil {
				t.Error("got a config")
			}
		})
	}
}

func TestLimitsLeaveRoom(t *testing.T) {
	_, findings := load(t, nil, base+"x-a: "+strings.Repeat("[", 63)+strings.Repeat("]", 63))
	expect(t, findings)
}

func BenchmarkLoadAtTheLimits(b *testing.B) {
	level := "{" + strings.Repeat("k", 100) + ": "
	path := write(b, base+"log: {fields: "+strings.Repeat(level, 55)+"["+strings.Repeat("1,", maxValues-1000)+"]"+strings.Repeat("}", 56))
	for b.Loop() {
		if c, findings := Load(Input{Path: path}); c == nil || len(c.Secrets())+len(c.Settings()) == 0 {
			b.Fatal(findings)
		}
	}
}

func TestLimitsHoldForVariables(t *testing.T) {
	run(t, map[string]scenario{
		"deep value": {file: base, env: list("REGISTRY_LOG_FIELDS_A=" + strings.Repeat("[", 99) + strings.Repeat("]", 99)), want: list("64 levels")},
		"deep name":  {file: base, env: list("REGISTRY_LOG_FIELDS" + strings.Repeat("_A", 99) + "=1"), want: list("64 levels")},
	})
}

func TestFindingsAreBounded(t *testing.T) {
	file := base
	for i := range 3000 {
		file += fmt.Sprintf("unknown%d: 1\n", i)
	}
	_, findings := load(t, nil, file+"log: {level: loud}")
	if len(findings) != maxFindings+2 {
		t.Fatalf("got %d findings", len(findings))
	}
	expect(t, append(findings[:1], findings[maxFindings+1]), "config_invalid log.level", "2950 more ignored")
}

func TestPathsThatAreNoFile(t *testing.T) {
	defer func(old time.Duration) { readTimeout = old }(readTimeout)
	dir := t.TempDir()
	pipe := func(name string) string {
		path := filepath.Join(dir, name)
		if err := syscall.Mkfifo(path, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for path, want := range map[string]string{
		filepath.Join(dir, "missing"): "missing does not exist",
		dir:                           "is a directory",
		"/dev/zero":                   "is a device",
		pipe("unused"):                "a pipe that nothing has written to",
	} {
		_, findings := Load(Input{Path: path})
		expect(t, findings, want)
	}

	silent := pipe("silent")
	writer, err := os.OpenFile(silent, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	readTimeout = 50 * time.Millisecond
	_, findings := Load(Input{Path: silent})
	expect(t, findings, "could not be read within 50ms")
}

func TestAPipeIsRead(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	go func() {
		defer w.Close()
		_, _ = w.WriteString(base)
	}()
	_, findings := Load(Input{Path: fmt.Sprint("/dev/fd/", r.Fd())})
	expect(t, findings)
}

func TestWhereTheFileIsLookedFor(t *testing.T) {
	defer func(old []string) { defaultPaths = old }(defaultPaths)
	argument, variable, first, second := write(t, base), write(t, base), write(t, base), write(t, base)
	defaultPaths = list(first, second)
	environ := list(pathVariable + "=" + variable)
	want := func(in Input, path string) {
		t.Helper()
		c, findings := Load(in)
		if expect(t, findings); c.Path != path {
			t.Errorf("read %s, want %s", c.Path, path)
		}
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
	}
	want(Input{Path: argument, Environ: environ}, argument)
	want(Input{Environ: environ}, variable)
	_, findings := Load(Input{Environ: environ})
	expect(t, findings, "(REGISTRY_CONFIGURATION_PATH)…does not exist")
	want(Input{}, first)
	want(Input{}, second)
	_, findings = Load(Input{})
	expect(t, findings, "config_invalid…no config file…--stock-config")
}
