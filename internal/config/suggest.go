package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/dialect"
)

// Unknown returns a warning for each key of this map that is not among known, with the nearest name that is.
func (v Value) Unknown(known ...string) []health.Finding {
	var findings []health.Finding
	for _, key := range v.Keys() {
		if slices.Contains(known, key) || len(findings) == maxFindings {
			continue
		}
		child := v.Get(key)
		// A variable with one underscore too many makes a chain of maps: ACCESS_KEY is access.key.
		name, leaf := key, child
		for leaf.BuiltByVariables() && len(leaf.node.fields) > 0 {
			next := leaf.Keys()[0]
			name, leaf = name+"_"+next, leaf.Get(next)
		}
		variable := leaf.Source()
		parent, own := strings.CutSuffix(variable, "_"+strings.ToUpper(name))
		if !own || !strings.HasPrefix(variable, prefix) {
			findings = append(findings, child.Ignored("the registry ignores "+child.setting, keyFix(v.setting, key, known)))
			continue
		}
		fix := "remove the variable"
		if base, ok := strings.CutSuffix(name, "_file"); ok && slices.Contains(known, base) {
			fix = fmt.Sprintf("put the value itself in %s_%s: the registry has no _FILE convention", parent, strings.ToUpper(base))
		} else if near := nearest(name, known); strings.Contains(near, "_") && strings.EqualFold(near, name) {
			fix = fmt.Sprintf("set %s in the file: the registry splits a variable's name at every underscore", join(v.setting, near))
		} else if near != "" {
			fix = fmt.Sprintf("rename it to %s_%s", parent, strings.ToUpper(near))
		} else if dialect.V31.Config.StorageOptions[key] != nil && strings.Count(v.setting, ".") == 1 && strings.HasPrefix(v.setting, "storage.") {
			fix = fmt.Sprintf("rename it to %sSTORAGE_%s", prefix, safeName(strings.ToUpper(name)))
		}
		findings = append(findings, child.Ignored("the registry ignores "+safeName(variable), fix))
	}
	return findings
}

// keyFix says what to do with a key that the map at parent does not know.
func keyFix(parent, key string, known []string) string {
	near := nearest(key, known)
	switch {
	case strings.ContainsFunc(key, isInvisible):
		return invisibleFix
	case strings.ContainsAny(key, ":="):
		return colonFix
	case near != "" && strings.EqualFold(near, key):
		return fmt.Sprintf("write it as %s: keys are case-sensitive", near)
	case near != "":
		return "rename it to " + near
	}
	if home := homeOf(key, parent); home != "" {
		return "move it to " + home
	}
	return "remove it"
}

// storageKeys are the places under storage that the schema leaves open, as far as a stray key may belong there.
var storageKeys = []string{
	"storage.cache", "storage.delete", "storage.maintenance", "storage.redirect", "storage.tag",
	"storage.maintenance.readonly", "storage.maintenance.uploadpurging", "storage.cache.blobdescriptor",
	"storage.filesystem", "storage.s3", "storage.gcs", "storage.azure", "storage.inmemory",
	"auth.htpasswd", "auth.token",
}

// homeOf returns where a key that strayed to parent belongs, or "" if it has no one such place.
func homeOf(key, parent string) string {
	homes := slices.Clone(storageKeys)
	walkSchema(dialect.V31.Config.Schema, "", func(setting string, _ *dialect.Field) { homes = append(homes, setting) })
	// The nearest place wins: the fewest levels up from parent and then down.
	best, bestSteps, tie := "", 0, false
	from := strings.FieldsFunc(parent, func(r rune) bool { return r == '.' })
	for _, home := range homes {
		to := strings.Split(home, ".")
		if to[len(to)-1] != key || home == join(parent, key) {
			continue
		}
		shared := 0
		for shared < min(len(from), len(to)-1) && from[shared] == to[shared] {
			shared++
		}
		steps := len(from) + len(to) - 1 - 2*shared
		if steps > 2 {
			continue
		}
		if best == "" || steps < bestSteps {
			best, bestSteps, tie = home, steps, false
		} else if steps == bestSteps {
			tie = true
		}
	}
	if tie {
		return ""
	}
	return best
}

// walkSchema visits the fields of all sections below f, leaving out those in lists and maps.
func walkSchema(f *dialect.Field, setting string, visit func(setting string, f *dialect.Field)) {
	for _, child := range f.Fields {
		visit(join(setting, child.Key), child)
		walkSchema(child, join(setting, child.Key), visit)
	}
}

// unknownKey warns of a key that the section f, at the setting parent, drops.
func (d decoder) unknownKey(f *dialect.Field, parent, key string, p place) {
	// By convention such keys hold anchors or belong to other tools.
	if strings.HasPrefix(key, "x-") || strings.HasPrefix(key, ".") || slices.Contains(d.rules.QuietKeys, p.setting) {
		return
	}
	if d.warnings >= maxFindings {
		d.warnings++
		return
	}
	var known []string
	for _, child := range f.Fields {
		known = append(known, child.Key)
	}
	message, fix := "the registry ignores "+p.setting, keyFix(parent, key, known)
	if others := dialectsWith(func(other *dialect.Dialect) bool { return lookUp(other.Config.Schema, p.setting) != nil }); others != "" {
		message = fmt.Sprintf("%s ignores %s, which is a setting of %s", d.dialect.Name, p.setting, others)
		fix += ", or correct --registry"
	}
	warning := at(p.setting, p.source).Ignored(message, fix)
	d.slips[join(parent, nearest(key, known))] = warning
	d.add(warning)
}

// lookUp returns the field of a dotted setting, or nil.
func lookUp(f *dialect.Field, setting string) *dialect.Field {
	for key := range strings.SplitSeq(setting, ".") {
		if f.Elem != nil {
			f = f.Elem
		} else if f = f.Child(key); f == nil {
			return nil
		}
	}
	return f
}

func dialectsWith(has func(*dialect.Dialect) bool) string {
	var names []string
	for _, d := range dialect.All {
		if has(d) {
			names = append(names, d.Name)
		}
	}
	return enumerate(names, "and")
}

// unknownVariable warns of a variable that names no field of the section at setting.
func (o override) unknownVariable(setting string) {
	if o.quiet() {
		return
	}
	why := "it names no setting"
	if others := dialectsWith(func(other *dialect.Dialect) bool { return slices.Contains(variableNames(&other.Config), o.name) }); others != "" {
		why = fmt.Sprintf("it is a setting of %s, not of %s", others, o.dialect.Name)
	}
	o.ignore(setting, why, o.renameFix("remove the variable"))
}

// renameFix proposes the variable that was probably meant.
func (o override) renameFix(otherwise string) string {
	if o.warnings >= maxFindings {
		return otherwise
	}
	if name := respell(o.rules, o.path); name != "" && name != o.name {
		return "rename it to " + name
	}
	names := variableNames(o.rules)
	for i := range names {
		names[i] = strings.TrimPrefix(names[i], prefix)
	}
	if near := nearest(strings.TrimPrefix(o.name, prefix), names); near != "" {
		return "rename it to " + prefix + near
	}
	if home := homeOf(strings.ToLower(o.path[0]), ""); home != "" {
		parent := home[:strings.LastIndex(home, ".")]
		return "rename it to " + safeName(prefix+strings.ToUpper(strings.ReplaceAll(parent, ".", "_"))+"_"+strings.Join(o.path, "_"))
	}
	return otherwise
}

// respell reads path as the file's keys, forgiving case and slips, and returns the variable for that setting or "".
func respell(rules *dialect.Config, path []string) string {
	name, f := strings.TrimSuffix(prefix, "_"), rules.Schema
	for i, part := range path {
		switch f.Type {
		case dialect.Section:
			var keys []string
			for _, child := range f.Fields {
				keys = append(keys, child.Key)
			}
			if f = f.Child(nearest(part, keys)); f == nil {
				return ""
			}
			name += "_" + variablePart(rules, f)
		case dialect.List:
			name, f = name+"_"+part, f.Elem
		case dialect.Map, dialect.Plugin:
			return safeName(name + "_" + strings.ToUpper(strings.Join(path[i:], "_")))
		default:
			return ""
		}
	}
	return safeName(name)
}

func variablePart(rules *dialect.Config, f *dialect.Field) string {
	if f.Group != "" && !rules.InlinesGroups {
		return f.Group + "_" + f.Variable
	}
	return f.Variable
}

// variableNames lists the variables of all fixed settings.
func variableNames(rules *dialect.Config) []string {
	var names []string
	var walk func(f *dialect.Field, name string)
	walk = func(f *dialect.Field, name string) {
		for _, child := range f.Fields {
			names = append(names, name+variablePart(rules, child))
			walk(child, name+variablePart(rules, child)+"_")
		}
	}
	walk(rules.Schema, prefix)
	return names
}

// chooseFix lists the values that a setting may take.
func chooseFix(got string, values []string) string {
	if near := nearest(got, values); near != "" {
		return fmt.Sprintf("write %s (the choices are %s)", near, enumerate(values, "and"))
	}
	return "use " + enumerate(values, "or")
}

func enumerate(words []string, conjunction string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + conjunction + " " + words[len(words)-1]
}

var separators = strings.NewReplacer("_", "", "-", "", ".", "")

// nearest returns the candidate that name is most likely a slip for, or "" if none is close.
func nearest(name string, candidates []string) string {
	plain := separators.Replace(strings.ToLower(name))
	best, bestDistance := "", min(len(plain)/4, 3)+1
	for _, candidate := range candidates {
		other := separators.Replace(strings.ToLower(candidate))
		if max(len(plain)-len(other), len(other)-len(plain)) >= bestDistance {
			continue
		}
		if d := distance(plain, other); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	if best != "" || len(plain) < 6 {
		return best
	}
	// A name with a word more or less, if only one fits: endpoint for regionendpoint, accesskeyid for accesskey.
	for _, candidate := range candidates {
		other := separators.Replace(strings.ToLower(candidate))
		if strings.HasSuffix(other, plain) || len(other) >= 6 && strings.HasPrefix(plain, other) && len(plain) <= len(other)+4 {
			if best != "" {
				return ""
			}
			best = candidate
		}
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	var twoAgo, previous []int
	for i := 0; i <= len(a); i++ {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = previous[j-1]
			default:
				row[j] = 1 + min(previous[j-1], previous[j], row[j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					row[j] = min(row[j], 1+twoAgo[j-2])
				}
			}
		}
		twoAgo, previous = previous, row
	}
	return previous[len(b)]
}
