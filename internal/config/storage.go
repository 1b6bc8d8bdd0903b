package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/dialect"
)

// driverKeys returns the keys under storage that the registry takes for drivers, but for those already refused.
func (l *loader) driverKeys(storage Value) []string {
	return slices.DeleteFunc(storage.Keys(), func(key string) bool { return l.isStorageOption(key) || storage.Get(key).node.refused })
}

func (l *loader) isStorageOption(key string) bool { return l.rules.StorageOptions[key] != nil }

func (l *loader) countDrivers(storage Value) {
	l.refuseSeveralDrivers(storage)
	if keys := l.driverKeys(storage); (len(keys) == 0 || slices.Equal(keys, []string{""})) && !storage.refusedBelow(1) {
		l.refuseMissing(storage, "no storage driver is configured", "add one under storage: "+enumerate(l.rules.Drivers, "or"))
	}
}

// checkDriver returns the driver, if there is exactly one and this version has it.
func (l *loader) checkDriver(storage Value) string {
	switch keys := l.driverKeys(storage); {
	case len(keys) != 1 || keys[0] == "":
	case slices.Contains(l.rules.Drivers, keys[0]):
		l.warnIfRetyped(storage.Get(keys[0]))
		return keys[0]
	case !storage.refusedBelow(1):
		l.refuseDriver(storage.Get(keys[0]), keys[0])
	}
	return ""
}

// textParameters are names and secrets, which no driver wants as anything but the text that was written.
var textParameters = []string{"accesskey", "accountkey", "accountname", "bucket", "container", "keyid", "rootdirectory", "secretkey"}

// warnIfRetyped warns of a parameter that YAML's typing has changed: the bucket 0123 is the bucket 83.
func (l *loader) warnIfRetyped(driver Value) {
	for _, key := range textParameters {
		v := driver.Get(key)
		fix := "put the value in quotes"
		if l.isVariable(v.Source()) {
			fix = quoteFix
		}
		switch kind := v.Kind(); {
		case v.BuiltByVariables():
			l.add(v.Ignored(fmt.Sprintf("%s makes %s a map, so the registry does not get its value", safeName(v.Source()), v.setting),
				"end the variable's name at "+strings.ToUpper(key)+" and put the value itself in it: the registry has no _FILE convention"))
		case kind == Map || kind == List || (kind == Int || kind == Float || kind == Bool) && v.node.text != v.node.written:
			l.add(v.Ignored(fmt.Sprintf("YAML reads %s as %s, so the registry does not get the text as written", v.setting, kind), fix))
		}
	}
}

// refusedBelow reports whether v, or anything up to that many levels below it, already has a finding.
func (v Value) refusedBelow(levels int) bool {
	if v.node == nil || v.node.refused {
		return v.node != nil
	}
	return levels > 0 && slices.ContainsFunc(v.children(), func(key string) bool { return v.Get(key).refusedBelow(levels - 1) })
}

func (l *loader) refuseDriver(v Value, name string) {
	message, fix := fmt.Sprintf("%s has no storage driver %q", l.dialect.Name, safeName(name)), chooseFix(name, l.rules.Drivers)
	if others := dialectsWith(func(d *dialect.Dialect) bool { return slices.Contains(d.Config.Drivers, name) }); others != "" {
		message += ", which is a driver of " + others
		fix = "move the images to a store that this version supports, or correct --registry"
	}
	l.add(v.finding(health.DriverUnsupported, health.ImpactPull, message, fix))
}

func (l *loader) refuseSeveralDrivers(storage Value) {
	keys := l.driverKeys(storage)
	if len(keys) < 2 {
		return
	}
	var drivers []string
	for _, key := range keys {
		if slices.Contains(l.rules.Drivers, key) {
			drivers = append(drivers, key)
		} else {
			l.refuseStrayKey(storage.Get(key), key)
		}
	}
	if len(drivers) < 2 {
		return
	}
	var named []string
	blamed, fix := storage.Get(drivers[len(drivers)-1]), "keep one and remove the rest"
	var fromVariables []string
	for _, key := range drivers {
		driver := storage.Get(key)
		named = append(named, fmt.Sprintf("%s (%s)", key, driver.Source()))
		if l.isVariable(driver.Source()) && driver.Source() != storage.Source() {
			fromVariables = append(fromVariables, key)
		}
	}
	if len(fromVariables) == 1 {
		blamed = storage.Get(fromVariables[0])
		if name := blamed.Source(); l.isServiceLink(name) {
			l.refuseServiceLink(name, blamed.setting, "it adds a second storage driver")
			return
		}
		fix = fmt.Sprintf("set %sSTORAGE=%s, which replaces the whole storage section, its delete, cache, redirect and maintenance too", prefix, fromVariables[0])
		if storage.Source() == prefix+"STORAGE" {
			fix = "remove the variables of the driver that is not wanted"
		}
	}
	l.add(blamed.Invalid("the registry takes one storage driver, but has "+enumerate(named, "and"), fix))
}

// refuseStrayKey reports a key under storage that is neither a driver nor an option.
func (l *loader) refuseStrayKey(v Value, key string) {
	if name := v.Source(); l.isServiceLink(name) {
		l.refuseServiceLink(name, v.setting, "it adds a second storage driver")
		return
	}
	fix := keyFix("storage", key, append(slices.Sorted(maps.Keys(l.rules.StorageOptions)), l.rules.Drivers...))
	if others := dialectsWith(func(d *dialect.Dialect) bool {
		return d.Config.StorageOptions[key] != nil || slices.Contains(d.Config.Drivers, key)
	}); others != "" {
		fix = fmt.Sprintf("remove it, or correct --registry: it is known to %s", others)
	}
	l.add(v.Invalid(fmt.Sprintf("%s takes %s for a second storage driver", l.dialect.Name, v.setting), fix))
}

func (l *loader) refuseSeveralSchemes(auth Value) {
	keys := slices.DeleteFunc(auth.Keys(), func(key string) bool { return auth.Get(key).node.refused })
	if len(keys) < 2 {
		return
	}
	var named []string
	for _, key := range keys[:min(len(keys), 4)] {
		named = append(named, fmt.Sprintf("%s (%s)", safeName(key), auth.Get(key).Source()))
	}
	l.add(auth.Invalid("the registry takes one auth scheme, but has "+enumerate(named, "and"), "keep one and remove the rest"))
}
