package main

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/BurntSushi/toml"

	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
)

const settingsPage = "docs/reference/settings.md"

// settingKeys lists every key. It reads the sample file, which package config's own test holds to the code.
func settingKeys(t *testing.T) []string {
	t.Helper()
	meta, err := toml.Decode(readFile(t, "conf/stepwatt.toml"), new(map[string]any))
	if err != nil {
		t.Fatal(err)
	}
	var keys []string
	for _, key := range meta.Keys() {
		if meta.Type(key...) != "Hash" {
			keys = append(keys, key.String())
		}
	}
	return keys
}

// needs holds the lines without which a setting is refused.
var needs = map[string]string{
	`energy.meter = "sdr"`:         `ipmi.sensors = ["X"]`,
	`energy.meter = "redfish"`:     `redfish.url = "https://x"`,
	`redfish.ca_file = "/x"`:       `redfish.url = "https://x"`,
	`redfish.user = "/x"`:          "redfish.url = 'https://x'\nredfish.password_file = '/x'",
	`redfish.password_file = "/x"`: "redfish.url = 'https://x'\nredfish.user = 'x'",
}

// loadSetting loads a file that sets only this key, and what it needs.
func loadSetting(t *testing.T, key, value string) (config.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "stepwatt.toml")
	line := key + " = " + value
	if err := os.WriteFile(path, []byte(line+"\n"+needs[line]), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.Load(path)
}

// changedBy says whether a change of the key takes a reload or a restart. It tries values until one changes it.
func changedBy(t *testing.T, key string) string {
	t.Helper()
	for _, value := range []string{
		`2`, `true`, `false`, `"1s"`, `"/x"`, `":1"`, `["X"]`, `2026-01-31`, `"off"`, `"refuse"`, `"warn"`, `"json"`,
		`"node"`, `"none"`, `"direct"`, `"https://x"`,
	} {
		changed, err := loadSetting(t, key, value)
		if err != nil || reflect.DeepEqual(changed, config.Default()) {
			continue
		}
		if changed.AtStart != config.Default().AtStart {
			return "restart"
		}
		return "reload"
	}
	t.Fatalf("none of this test's values changes %s: add one that does", key)
	return ""
}

func TestTheSettingsPageHasEveryKeyAndHowItIsChanged(t *testing.T) {
	documented := facts{}
	for _, r := range rowsWith(t, settingsPage, "Key", "Change") {
		documented.add(t, r.text("Key"), r.text("Change"))
	}
	actual := facts{}
	for _, key := range settingKeys(t) {
		actual[key] = changedBy(t, key)
	}
	compare(t, settingsPage, documented, actual)
}

func TestTheSettingsPageHasTheTrueDefaults(t *testing.T) {
	for _, r := range rowsWith(t, settingsPage, "Key", "Default") {
		loaded, err := loadSetting(t, r.text("Key"), r.text("Default"))
		if err != nil {
			t.Errorf("%s: %v", settingsPage, err)
		} else if !reflect.DeepEqual(loaded, config.Default()) {
			t.Errorf("%s: %s is not the default of %s", settingsPage, r.text("Default"), r.text("Key"))
		}
	}
}

func TestEveryValueThatTheSettingsPageOffersIsAccepted(t *testing.T) {
	for _, r := range rowsWith(t, settingsPage, "Key", "Accepts") {
		for _, value := range codeSpans(r.cells["Accepts"]) {
			if _, err := loadSetting(t, r.text("Key"), value); err != nil {
				t.Errorf("%s: %v", settingsPage, err)
			}
		}
	}
}
