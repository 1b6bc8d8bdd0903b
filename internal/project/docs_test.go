package project

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(root, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// captures returns the first group of each match, sorted.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return found
}

func TestEveryCodeHasACauseAndAFix(t *testing.T) {
	catalogue := captures(`Code = "(.*)"`, read(t, "health/codes.go"))
	documented := captures("(?m)^\\| `(\\w+)` \\| \\S.* \\| \\S.* \\|$", read(t, "docs/codes.md"))
	if len(catalogue) == 0 || !slices.Equal(catalogue, documented) {
		t.Errorf("the catalogue has\n%q\nand docs/codes.md has\n%q", catalogue, documented)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	top, _ := fs.Glob(root, "*.md")
	pages, _ := fs.Glob(root, "docs/*.md")
	for _, page := range pages {
		if !strings.Contains(read(t, "README.md"), "("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
	for _, page := range append(top, pages...) {
		for _, link := range captures(`\]\(([^):]+)\)`, read(t, page)) {
			target, anchor, _ := strings.Cut(link, "#")
			if target = path.Join(path.Dir(page), target); strings.HasPrefix(link, "#") {
				target = page
			}
			if _, err := fs.Stat(root, target); err != nil {
				t.Errorf("%s links to %s: %v", page, link, err)
			} else if anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
				t.Errorf("%s links to %s, which has no such heading", page, link)
			}
		}
	}
}

func anchors(page string) []string {
	headings := captures(`(?m)^#+ (.*)$`, page)
	for i, heading := range headings {
		headings[i] = strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	}
	return headings
}
