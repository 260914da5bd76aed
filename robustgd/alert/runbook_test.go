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
	sections := strings.Split(read(t, "../../docs/alerts.md"), "\n### ")
	_, table, _ := strings.Cut(sections[0], "\n## Runbook")
	entries := map[string]string{}
	for _, section := range sections[1:] {
		heading, body, _ := strings.Cut(section, "\n")
		entries[strings.Trim(heading, "`")] = body
	}
	sources, _ := filepath.Glob("*.go")
	declaration := regexp.MustCompile(`\sEvent\s+= "(\w+)"`)
	for _, source := range sources {
		for _, match := range declaration.FindAllStringSubmatch(read(t, source), -1) {
			event, level := match[1], Event(match[1]).Level()
			if level == "info" {
				if !strings.Contains(table, "| `"+event+"`") {
					t.Errorf("the runbook's table lacks %s", event)
				}
				continue
			}
			for _, part := range []string{"**" + level + ".**", "**Do:**"} {
				if !strings.Contains(entries[event], part) {
					t.Errorf("docs/alerts.md needs an entry \"### `%s`\" with %s", event, part)
				}
			}
			delete(entries, event)
		}
	}
	for heading := range entries {
		t.Errorf("docs/alerts.md has an entry for %s, which is no event that needs action", heading)
	}
}
