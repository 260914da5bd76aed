package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEvaluationTables(t *testing.T) {
	for table, want := range map[string]string{
		`metric = "val_loss"`:                "{val_loss min 0}",
		`metric = "accuracy", patience = 3`:  "{accuracy max 3}",
		`metric = "regret", best = "min"`:    "{regret min 0}",
		`metric = "regret"`:                  `evaluation.best must be "max" or "min"`,
		`metric = "loss", best = "low"`:      `evaluation.best must be "max" or "min"`,
		`patience = 3`:                       "evaluation.metric is missing",
		`metric = "accuracy", patience = 0`:  "evaluation.patience must be 1 or more",
		`metric = "tab\there", best = "max"`: "printable text",
	} {
		path := filepath.Join(t.TempDir(), "robustgd.toml")
		if err := os.WriteFile(path, []byte("[model.m]\nsize = 1\nclients = 1\noptimizer.step = 1\nevaluation = {"+table+"}"), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := Load(path)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(cfg.Models[0].Evaluation)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", table, got, want)
		}
	}
}
