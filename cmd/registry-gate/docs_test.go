package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/spf13/pflag"

	"github.com/registrygate/registry-gate/internal/app"
)

func TestTheManualHasEveryCommandAndFlag(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	var manual []byte
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		manual = append(manual, text...)
	}
	mentions := func(word string) {
		if !regexp.MustCompile(word + "[` =]").Match(manual) {
			t.Errorf("docs/ does not mention %s", word)
		}
	}
	root, _ := rootCommand(app.Env{})
	for _, cmd := range append(root.Commands(), root) {
		mentions("`" + cmd.Name())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { mentions("--" + f.Name) })
	}
}
