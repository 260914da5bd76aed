package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/testneed"
)

// pressTab holds, for each shell, a script that loads the completion and prints what it offers for $TYPED.
var pressTab = map[string]string{
	"bash": `source <(robustgd completion bash)
		COMP_LINE=$TYPED COMP_POINT=${#TYPED}; _robustgd; echo "${COMPREPLY[@]}"`,
	"fish": `robustgd completion fish | source
		complete -C $TYPED | cut -f 1`,
	// zsh completes only in its line editor, which needs a terminal.
	"zsh": `robustgd completion zsh > _robustgd
		zmodload zsh/zpty; zpty editor zsh -f
		zpty -w editor 'fpath=($PWD $fpath); autoload compinit; compinit -u -D; comppostfuncs=(exit)'
		zpty -w editor 'compadd() { local -a m; builtin compadd -O m "$@"; print -r -- $m >> offered; (( $#m )) }'
		zpty -wn editor "$TYPED"$'\t'
		zpty -r editor >/dev/null; cat offered; rm offered`,
}

func TestShellsComplete(t *testing.T) {
	const model = "]\nsize = 1\nclients = 1\noptimizer.step = 1\n"
	t.Chdir(t.TempDir())
	for file, text := range map[string]string{"robustgd.toml": "[model.digits" + model, "other.toml": "[model.wind" + model} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for shell, script := range pressTab {
		t.Run(shell, func(t *testing.T) {
			program := testneed.Program(t, shell)
			for typed, want := range map[string][]string{
				"robustgd ex":                          {"export"},
				"robustgd client ro":                   {"rotate"},
				"robustgd init --pre":                  {"--preset"},
				"robustgd init --preset ":              {"fedavg", "sensors", "try"},
				"robustgd budget reset ":               {"digits"},
				"robustgd status --config other.toml ": {"wind"},
			} {
				cmd := exec.CommandContext(t.Context(), program, "-c", script)
				cmd.Env = append(os.Environ(), "TYPED="+typed, "HOME=.")
				out, err := cmd.CombinedOutput()
				if got := slices.Compact(slices.Sorted(strings.FieldsSeq(string(out)))); err != nil || !slices.Equal(got, want) {
					t.Errorf("%q offers %q, want %q (%v)", typed, got, want, err)
				}
			}
		})
	}
}
