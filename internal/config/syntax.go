package config

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v2"
)

// refusal is why a document cannot be read at all. It never quotes the document.
type refusal struct {
	line  int // 0 if no one line is to blame
	cause string
	fix   string
	// limit is set when the cause is a limit of the gate's and no fault in the YAML.
	limit bool
}

func tooDeep(line int) *refusal {
	return &refusal{
		line: line, limit: true,
		cause: fmt.Sprintf("is nested deeper than the limit of %d levels", maxDepth),
		fix:   "flatten it, and see that no anchor holds an alias of itself",
	}
}

func tooExpanded() *refusal {
	return &refusal{
		limit: true,
		cause: fmt.Sprintf("passes the limit of %d values or %d MiB of text once its aliases are expanded", maxValues, maxExpandedText>>20),
		fix:   "use fewer aliases",
	}
}

func isAliasBomb(err error) bool {
	return strings.HasSuffix(err.Error(), "excessive aliasing")
}

var (
	withLine      = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced$`)
	// The parser counts lines from 0, the scanner from 1.
	fromParser = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<)|^found (undefined tag|duplicate %|incompatible)`)
	// The reader gives no line.
	fromReader = regexp.MustCompile(`UTF-8 (octet|sequence)|UTF-16|surrogate|invalid Unicode character$|control characters`)
	// These are noticed only further on, or at the end of the file.
	noticedLate = regexp.MustCompile(`^found unexpected end of stream|^could not find expected ':'`)

	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// explainSyntax turns the library's error into a refusal with the right line.
func explainSyntax(data []byte, err error) *refusal {
	parts := withLine.FindStringSubmatch(err.Error())
	if parts == nil {
		return &refusal{cause: "is not valid YAML", fix: "correct the syntax"}
	}
	text, problem := lineEnds.Replace(asUTF8(data)), parts[2]
	line, _ := strconv.Atoi(parts[1])
	if line == 0 || fromParser.MatchString(problem) {
		line++
	}
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	line = min(line, len(lines))

	if anchor := unknownAnchor.FindStringSubmatch(problem); anchor != nil {
		return &refusal{
			line:  lineAt(text, strings.Index(text, "*"+anchor[1])),
			cause: "is not valid YAML: a value that starts with * is an alias, and no anchor has its name",
			fix:   "put the value in quotes, or define the anchor before it",
		}
	}
	switch {
	case strings.Contains(problem, "exceeded max depth"):
		return tooDeep(line)
	case fromReader.MatchString(problem) && parts[1] == "":
		return explainEncoding(text)
	case strings.HasPrefix(problem, "cannot decode"):
		return &refusal{cause: "is not valid YAML: " + explainBroken(err), fix: "put the value in quotes"}
	case noticedLate.MatchString(problem):
		line = firstLineWith(lines[:line], problem)
	}
	for i := line; i >= max(line-1, 1); i-- {
		if strings.ContainsFunc(lines[i-1], isInvisible) {
			return &refusal{line: i, cause: "is not valid YAML: " + problem, fix: invisibleFix}
		}
	}
	// A tab that follows a plain value is blamed on that value's line.
	for i := line; i <= min(line+1, len(lines)); i++ {
		indent := lines[i-1][:len(lines[i-1])-len(strings.TrimLeft(lines[i-1], " \t"))]
		if strings.Contains(indent, "\t") && (i == line || strings.Contains(problem, "tab")) {
			return &refusal{line: i, cause: "is not valid YAML: a tab is used for indentation", fix: "indent with spaces"}
		}
	}
	fix := "check the indentation and the quotes on this line and the one before"
	switch {
	case strings.Contains(problem, "cannot start any token"):
		fix = "put a value that starts with @, ` or % in quotes"
	case strings.Contains(problem, "end of stream"):
		fix = "close the quote that opens on this line"
	case strings.Contains(problem, "expected ':'"):
		fix = colonFix
	}
	return &refusal{line: line, cause: "is not valid YAML: " + problem, fix: fix}
}

// firstLineWith returns how few of the lines are enough to give the problem.
func firstLineWith(lines []string, problem string) int {
	return 1 + sort.Search(len(lines)-1, func(i int) bool {
		err := yaml.Unmarshal([]byte(strings.Join(lines[:i+1], "\n")+"\n"), new(handle))
		return err != nil && strings.HasSuffix(err.Error(), problem)
	})
}

const (
	colonFix     = "write a colon and a space between the key and its value"
	invisibleFix = "retype the line: it holds a no-break space or another invisible character, which YAML does not take for a space"
)

// isInvisible reports whether r is what copying from a web page leaves in place of a space.
func isInvisible(r rune) bool {
	return r != ' ' && unicode.In(r, unicode.Zs, unicode.Cf)
}

func explainEncoding(text string) *refusal {
	const fix = "save it as UTF-8"
	if nuls := strings.Count(text, "\x00"); nuls > 0 {
		if plain := strings.ReplaceAll(text, "\x00", ""); nuls == len(plain) && strings.IndexFunc(plain, unprintable) < 0 {
			return &refusal{line: 1, cause: "is UTF-16 without a byte-order mark", fix: fix}
		}
		return &refusal{line: lineAt(text, strings.IndexByte(text, 0)), cause: "is binary, not YAML text", fix: "give the path of the registry's config.yml"}
	}
	offset := strings.IndexFunc(text, unprintable)
	if offset >= 0 {
		if r, _ := utf8.DecodeRuneInString(text[offset:]); r != utf8.RuneError {
			return &refusal{line: lineAt(text, offset), cause: "holds a control character, which YAML does not allow", fix: "remove the character"}
		}
	}
	return &refusal{line: lineAt(text, offset), cause: "is binary, or text in an encoding other than UTF-8 and UTF-16", fix: fix}
}

func unprintable(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r >= 0x7f && r < 0xa0 && r != 0x85 || r == utf8.RuneError
}

// explainBroken describes an error of the library's decoder, whose own words may quote the value.
func explainBroken(err error) string {
	switch text := err.Error(); {
	case strings.HasPrefix(text, "yaml: map merge"):
		return "<< merges only maps"
	case strings.HasPrefix(text, "yaml: anchor"):
		return "an anchor holds an alias of itself"
	default:
		return "a value does not fit its !! tag"
	}
}

func lineAt(text string, offset int) int {
	if offset < 0 {
		return 0
	}
	return strings.Count(text[:offset], "\n") + 1
}

// asUTF8 decodes data as the library does, by its byte-order mark.
func asUTF8(data []byte) string {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	default:
		return strings.TrimPrefix(string(data), "\ufeff")
	}
	var units []uint16
	for i := 2; i+1 < len(data); i += 2 {
		units = append(units, order.Uint16(data[i:]))
	}
	return string(utf16.Decode(units))
}
