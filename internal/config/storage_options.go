package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// checkStorageOptions judges the keys under storage that name no driver.
func (l *loader) checkStorageOptions(storage Value) {
	checks := map[string]func(Value){
		"cache": l.checkCache, "delete": l.checkDelete, "maintenance": l.checkMaintenance, "redirect": l.checkRedirect, "tag": l.checkTag,
	}
	for _, key := range slices.Sorted(maps.Keys(l.rules.StorageOptions)) {
		if option := storage.Get(key); option.Kind() != Absent && !option.refusedBelow(2) {
			l.addUnknown(option, l.rules.StorageOptions[key]...)
			checks[key](option)
		}
	}
}

// addUnknown warns of the other keys of a map, and remembers those that are slips.
func (l *loader) addUnknown(v Value, known ...string) {
	for _, warning := range v.Unknown(known...) {
		if !l.isServiceLink(warning.Source) {
			l.slips[join(v.setting, nearest(strings.TrimPrefix(warning.Setting, v.setting+"."), known))] = warning
			l.add(warning)
		}
	}
}

// reads reports whether this dialect reads the key below a storage option.
func (l *loader) reads(option, key string) bool {
	return slices.Contains(l.rules.StorageOptions[option], key)
}

const booleanFix = "write true or false, without quotes"

// requireBoolean refuses v if it is present and no boolean.
func (l *loader) requireBoolean(v Value) {
	if kind := v.Kind(); kind != Absent && kind != Bool {
		l.add(v.Invalid(v.setting+" must be true or false, but is "+kind.String(), booleanFix))
	}
}

// requireDuration refuses v if it is present and no duration in text, and reports whether it is one.
func (l *loader) requireDuration(v Value) bool {
	_, err := time.ParseDuration(v.Text())
	valid := err == nil && v.Kind() == String
	if !valid && v.Kind() != Absent {
		l.add(v.Invalid(v.setting+" must be a duration with a unit", "write a duration such as 168h; there is no unit for days"))
	}
	return valid
}

func (l *loader) checkDelete(option Value) {
	if v := option.Get("enabled"); v.Kind() != Absent && v.Kind() != Null && v.Kind() != Bool {
		l.add(v.Ignored(v.setting+" is "+v.Kind().String()+" and no boolean, so deleting stays off", booleanFix))
	}
}

func (l *loader) checkRedirect(option Value) {
	disable := option.Get("disable")
	if disable.Kind() == Absent && l.rules.RedirectNeedsDisable {
		l.refuseMissing(disable, "storage.redirect is present but has no disable", "add disable: true or disable: false, or remove storage.redirect")
	}
	l.requireBoolean(disable)
	if l.reads("redirect", "expirydelay") {
		l.requireDuration(option.Get("expirydelay"))
	}
}

func (l *loader) checkTag(option Value) {
	if v := option.Get("concurrencylimit"); v.Kind() != Absent && (v.Kind() != Int || v.Int() < 0) {
		l.add(v.Invalid(v.setting+" must be an integer of 0 or more", "write such an integer, without quotes"))
	}
}

func (l *loader) checkCache(option Value) {
	kind := option.Get("blobdescriptor")
	if kind.Kind() == Absent {
		kind = option.Get("layerinfo")
	}
	switch kind.Text() {
	case "", "redis":
	case "inmemory":
		size := option.Get("blobdescriptorsize")
		if _, err := strconv.Atoi(size.Text()); err != nil && size.Kind() != Absent && l.reads("cache", "blobdescriptorsize") {
			l.add(size.Invalid(size.setting+" must be an integer", "write a number of entries, or remove it"))
		}
	default:
		l.add(kind.Ignored(kind.setting+" names no cache that the registry knows, so nothing is cached",
			chooseFix(kind.Text(), []string{"inmemory", "redis"})))
	}
}

func (l *loader) checkMaintenance(option Value) {
	readOnly, purging := option.Get("readonly"), option.Get("uploadpurging")
	if l.requireYAMLMap(readOnly, "{enabled: true}") {
		l.addUnknown(readOnly, "enabled")
		l.requireBoolean(readOnly.Get("enabled"))
	}
	if !l.requireYAMLMap(purging, "{enabled: false}") {
		return
	}
	l.addUnknown(purging, "enabled", "age", "interval", "dryrun")
	enabled := purging.Get("enabled")
	if enabled.Kind() == Bool && (!enabled.Bool() || l.rules.ReadOnlyStopsPurging && readOnly.Get("enabled").Bool()) {
		return
	}
	l.checkPurging(purging)
}

// checkPurging judges the settings of an upload purger that is on.
func (l *loader) checkPurging(purging Value) {
	missing := slices.DeleteFunc([]string{"age", "interval", "dryrun"}, func(key string) bool { return purging.Get(key).Kind() != Absent })
	switch enabled := purging.Get("enabled"); {
	case enabled.Kind() == String && len(missing) > 0:
		l.add(enabled.Invalid(enabled.setting+" is text, so purging is on, and it lacks "+enumerate(missing, "and"), booleanFix))
	case enabled.Kind() == String:
		l.add(enabled.Ignored(enabled.setting+" is text and no boolean, so purging is on", booleanFix))
	case len(missing) > 0:
		l.refuseMissing(purging.Get(missing[0]), purging.setting+" is on but lacks "+enumerate(missing, "and"),
			"give all of age: 168h, interval: 24h and dryrun: false, or enabled: false")
	}
	l.requireDuration(purging.Get("age"))
	l.requireBoolean(purging.Get("dryrun"))
	if interval := purging.Get("interval"); l.requireDuration(interval) && interval.Duration() <= 0 && l.rules.PurgerTicks {
		l.add(interval.Invalid(interval.setting+" is not positive, so the registry panics within an hour of its start",
			"write a duration such as 24h, or enabled: false"))
	}
}

// requireYAMLMap refuses v unless it is absent or a map that YAML made, and reports whether it is such a map.
func (l *loader) requireYAMLMap(v Value, example string) bool {
	whole := prefix + strings.ToUpper(strings.ReplaceAll(v.setting, ".", "_")) + "='" + example + "'"
	switch {
	case v.Kind() == Absent:
	case v.BuiltByVariables():
		l.add(v.Invalid(safeName(v.Source())+" stops the registry: "+v.setting+" cannot be built from variables key by key", "set the whole map: "+whole))
	case v.Kind() != Map && l.isVariable(v.Source()):
		l.add(v.Invalid(v.setting+" must be a map, but is "+v.Kind().String(), "set "+whole))
	case v.Kind() != Map:
		l.add(v.Invalid(v.setting+" must be a map, but is "+v.Kind().String(), "write "+example+" after it, or remove it"))
	default:
		return true
	}
	return false
}
