package demo

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/robustgd/robustgd/internal/optim"
)

func TestEveryMethodWithstandsTheAttack(t *testing.T) {
	methods := slices.DeleteFunc(optim.Methods(), func(m string) bool { return m == optim.SAPD || m == optim.Adam }) // the demo offers neither
	if testing.Short() {
		methods = methods[:1]
	}
	for _, method := range methods {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			var story strings.Builder
			r, err := Run(t.Context(), Options{Method: method, Out: &story})
			if err != nil {
				t.Fatal(err)
			}
			if r.Accuracy < 0.93 || r.AccuracyClean-r.Accuracy > 0.02 || r.AccuracyUndefended >= 0.6 || !slices.Equal(r.Suspects, r.Attackers) {
				t.Errorf("%+v", r)
			}
			for _, want := range []string{"client_suspect client-2", "client_suspect client-7", "budget_exceeded"} {
				if strings.Count(story.String(), want) != 1 {
					t.Errorf("the story does not have %q once:\n%s", want, &story)
				}
			}
			for line := range strings.SplitSeq(story.String(), "\n") {
				if utf8.RuneCountInString(line) > 80 || strings.ContainsAny(line, "\r\x1b") {
					t.Errorf("this line does not suit a pipe: %q", line)
				}
			}
		})
	}
}

// interrupter cancels a context once it is written some text.
type interrupter struct {
	at     string
	cancel func()
}

func (i interrupter) Write(p []byte) (int, error) {
	if strings.Contains(string(p), i.at) {
		i.cancel()
	}
	return io.Discard.Write(p)
}

func TestAnInterruptedDemoLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Run(ctx, Options{Method: optim.AdvGD, Out: interrupter{"now sends", cancel}})
	if left, _ := os.ReadDir(dir); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("the error is %v, and %v is left", err, left)
	}
}
