package config

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualListsEveryKey(t *testing.T) {
	text, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	var firstColumns strings.Builder
	for line := range strings.Lines(string(text)) {
		if row, ok := strings.CutPrefix(line, "|"); ok {
			cell, _, _ := strings.Cut(row, "|")
			firstColumns.WriteString(cell)
		}
	}
	for _, key := range knownKeys() {
		if !isTable(key.valueType) && !strings.Contains(firstColumns.String(), "`"+key.name+"`") {
			t.Errorf("no row for %s, which belongs %s", key.name, key.home())
		}
	}
}
