package web_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/testneed"
)

func TestTheManualsJqRecipes(t *testing.T) {
	testneed.Program(t, "jq")
	d := daemontest.Start(t, anonymous+model("m"))
	f := newFleet(t, d)
	f.send("a", "[1]")
	f.send("b", "[1]")
	for range 3 {
		f.round(hostile)
	}
	d.Stop()
	journal := "Started robustgd.service.\n" + d.Log.String()

	recipes := regexp.MustCompile(`(?m)^journalctl .*? \| (jq .*)$`).FindAllStringSubmatch(readFile(t, "../../../docs/monitoring.md"), -1)
	wants := []string{"m client_suspect: client mallory is suspect", `"mallory": 1`, `,"m",1,0.5,`, `"wrong_size": 2`}
	if len(recipes) != len(wants) {
		t.Fatalf("the manual has %d recipes, and this test knows %d", len(recipes), len(wants))
	}
	for i, recipe := range recipes {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", recipe[1])
		cmd.Stdin = strings.NewReader(journal)
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), wants[i]) {
			t.Errorf("%s: %v, and no %s in\n%s", recipe[1], err, wants[i], out)
		}
	}
}
