package inject

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/registrygate/registry-gate/internal/dialect"
)

const (
	configV2     = "/etc/docker/registry/config.yml"
	configV3     = "/etc/distribution/config.yml"
	configHarbor = "/etc/registry/config.yml"

	pathVariable = "REGISTRY_CONFIGURATION_PATH"
)

// knownImage is a published image of a registry.
type knownImage struct {
	// name matches the last part of the repository, so that mirrors count too.
	name, tag *regexp.Regexp
	dialect   *dialect.Dialect
	// config is the file that it serves unless told otherwise; stock is set if the gate knows that file's content.
	config string
	stock  bool
}

var (
	official = regexp.MustCompile(`^(registry|distribution)$`)

	knownImages = []knownImage{
		{official, regexp.MustCompile(`^v?(2|2\.8(\.\d+)?)(-|$)`), dialect.V28, configV2, true},
		{official, regexp.MustCompile(`^v?3\.0(\.\d+)?(-|$)`), dialect.V30, configV3, true},
		{official, regexp.MustCompile(`^v?(3|3\.1(\.\d+)?)(-|$)`), dialect.V31, configV3, true},
		{regexp.MustCompile(`^gitlab-container-registry$`), regexp.MustCompile(``), dialect.GitLab, configV2, false},
		// The tag is Harbor's own version. Harbor 2 ships a patched Distribution 2.8.
		{regexp.MustCompile(`^(registry-photon|harbor-registry)$`), regexp.MustCompile(`^(v?2\.|dev)`), dialect.V28, configHarbor, false},
	}

	programName = regexp.MustCompile(`^(docker-)?registry`)
	// chores are the other commands of a registry's program.
	chores = []string{"garbage-collect", "database"}
)

// splitImage returns the last part of an image's repository, and its tag.
func splitImage(image string) (name, tag string) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ = strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	return name, tag
}

// recognise returns the zero value for an image whose version it cannot tell.
func recognise(image string) knownImage {
	name, tag := splitImage(image)
	for _, known := range knownImages {
		if known.name.MatchString(name) && known.tag.MatchString(tag) {
			return known
		}
	}
	return knownImage{}
}

// words splits a container's command line, with any shell script in it. A bare path may hold spaces.
func words(command, args []string) []string {
	var all []string
	for _, arg := range slices.Concat(command, args) {
		if len(all) == 0 || !shellFlag.MatchString(all[len(all)-1]) {
			all = append(all, arg)
			continue
		}
		for _, word := range strings.FieldsFunc(shellComment.ReplaceAllString(arg, ""), isShellSpace) {
			all = append(all, strings.Trim(word, `"'`))
		}
	}
	return all
}

var (
	shellFlag    = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	shellComment = regexp.MustCompile(`(?m)(^|\s)#.*`)
)

func isShellSpace(r rune) bool { return strings.ContainsRune(" \t\r\n;&|\\", r) }

func runsRegistry(p program) bool {
	line := words(p.Command, p.Args)
	if i := slices.Index(line, "serve"); i > 0 && programName.MatchString(path.Base(line[i-1])) {
		return true
	}
	name, _ := splitImage(p.Image)
	return !doesChore(line) && slices.ContainsFunc(knownImages, func(k knownImage) bool { return k.name.MatchString(name) })
}

func namedLikeRegistry(p program) bool {
	return (p.Name == "registry" || p.Name == "docker-registry") && !doesChore(words(p.Command, p.Args))
}

func doesChore(line []string) bool {
	return !slices.Contains(line, "serve") && slices.ContainsFunc(line, func(word string) bool { return slices.Contains(chores, word) })
}

// scriptVariable matches what gives the registry variables that are not in the manifest.
var scriptVariable = regexp.MustCompile(`^(\.|source|eval|(REGISTRY|AWS|AZURE|GOOGLE|SSL)_\w+=.*)$`)

func setsVariables(c *corev1.Container) bool {
	line := words(c.Command, c.Args)
	if i := slices.Index(line, "serve"); i >= 0 {
		line = line[:i]
	}
	return slices.ContainsFunc(line, scriptVariable.MatchString)
}

// configPath returns the file that the registry's container serves, or "" if nothing says.
func configPath(c *corev1.Container, image knownImage) (string, error) {
	line := words(c.Command, c.Args)
	var file string
	switch i := slices.Index(line, "serve"); {
	case i >= 0 && i+1 < len(line):
		file = line[i+1]
	case i >= 0:
		file = "$" + pathVariable
	case len(line) > 0 && slices.Contains([]string{".yml", ".yaml", ".json"}, path.Ext(line[len(line)-1])):
		// The official image's entrypoint takes a config alone.
		file = line[len(line)-1]
	case image.config != "" && (len(line) == 0 || !image.stock):
		// The image's own argument beats the variable.
		file = image.config
	default:
		return guessConfig(c), nil
	}
	var unknown string
	file = variable.ReplaceAllStringFunc(file, func(reference string) string {
		value := literal(c, strings.Trim(reference, "$(){}"))
		if value == "" {
			unknown = reference
		}
		return value
	})
	if unknown != "" || strings.ContainsAny(file, "$`<>") || strings.HasPrefix(file, "-") {
		return "", fmt.Errorf("cannot tell from its command which config container %q serves: give its path with --config", c.Name)
	}
	if !path.IsAbs(file) {
		file = path.Join("/", c.WorkingDir, file)
	}
	return path.Clean(file), nil
}

var variable = regexp.MustCompile(`\$(\w+|\(\w+\)|\{\w+\})`)

// guessConfig serves for an image whose own command line is not known.
func guessConfig(c *corev1.Container) string {
	if file := literal(c, pathVariable); path.IsAbs(file) {
		return path.Clean(file)
	}
	return mountedConfig(c)
}

// mountedConfig returns the first of the usual places that is mounted, or "".
func mountedConfig(c *corev1.Container) string {
	for _, file := range []string{configV3, configV2, configHarbor} {
		if mounted(c, file) {
			return file
		}
	}
	return ""
}

// literal returns the value of a variable that the manifest spells out.
func literal(c *corev1.Container, name string) (value string) {
	for _, v := range c.Env {
		if v.Name == name {
			value = v.Value
		}
	}
	return value
}

func mounted(c *corev1.Container, file string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return within(file, m.MountPath) })
}

func within(file, dir string) bool {
	return strings.HasPrefix(path.Clean("/"+file)+"/", strings.TrimSuffix(path.Clean("/"+dir), "/")+"/")
}
