package alert

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheRunbookHasEveryEvent(t *testing.T) {
	entries := map[string]string{}
	for _, section := range strings.Split(read(t, "../../docs/alerts.md"), "\n### ")[1:] {
		heading, body, _ := strings.Cut(section, "\n")
		entries[strings.Trim(heading, "`")] = body
	}
	sources, _ := filepath.Glob("*.go")
	declaration := regexp.MustCompile(`\sEvent\s+= "(\w+)"`)
	for _, source := range sources {
		for _, match := range declaration.FindAllStringSubmatch(read(t, source), -1) {
			event := match[1]
			for _, part := range []string{"**Level:** " + Event(event).Level(), "**At risk:**", "**Do:**"} {
				if !strings.Contains(entries[event], part) {
					t.Errorf("docs/alerts.md needs an entry \"### `%s`\" with %s", event, part)
				}
			}
			delete(entries, event)
		}
	}
	for heading := range entries {
		t.Errorf("docs/alerts.md has an entry for %s, which is no event", heading)
	}
}
