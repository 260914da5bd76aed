package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

type completionCommand struct {
	Shell   string `arg:"" enum:"bash,zsh,fish" help:"The shell: ${enum}."`
	Suggest bool   `help:"Print the words that can end the line in COMP_LINE." hidden:""`
}

func (completionCommand) Help() string {
	return `The .deb and .rpm packages install all three.

Examples:

	source <(robustgd completion bash)
	robustgd completion zsh > "${fpath[1]}/_robustgd"
	robustgd completion fish > ~/.config/fish/completions/robustgd.fish`
}

// completionScripts ask the program at each Tab, so they never fall behind it. Where it has no word, they offer files.
var completionScripts = map[string]string{
	"bash": `_robustgd() {
	mapfile -t COMPREPLY < <(COMP_LINE=${COMP_LINE:0:COMP_POINT} COMP_POINT='' robustgd completion bash --suggest)
}
complete -o default -F _robustgd robustgd
`,
	"zsh": `#compdef robustgd
local -a found
found=(${(f)"$(COMP_LINE="${words[1,CURRENT-1]} $PREFIX" robustgd completion zsh --suggest)"})
compset -P '-*='
compadd -a found || _files
`,
	"fish": `function __robustgd_suggest
	set -l word (commandline -ct)
	set -l flag (string match -r -- '^-[^=]*=' $word)
	set -l found (COMP_LINE=(commandline -cp | string join ' ') robustgd completion fish --suggest)
	if set -q found[1]
		printf '%s\n' "$flag"$found
	else
		__fish_complete_path $word
	end
end
complete -c robustgd -f -a '(__robustgd_suggest)'
`,
}

func (c completionCommand) Run(ctx context.Context) error {
	if !c.Suggest {
		fmt.Print(completionScripts[c.Shell])
		return nil
	}
	line := os.Getenv("COMP_LINE")
	words := strings.Fields(line)
	if len(words) < 2 || strings.HasSuffix(line, " ") {
		words = append(words, "")
	}
	words[0] = cobra.ShellCompNoDescRequestCmd

	var found strings.Builder
	root := newRoot()
	root.SetArgs(words)
	root.SetOut(&found)
	root.SetErr(io.Discard)
	err := root.ExecuteContext(ctx)
	typed := words[len(words)-1]
	typed = typed[strings.IndexByte(typed, '=')+1:]
	for word := range strings.Lines(found.String()) {
		if strings.HasPrefix(word, typed) && !strings.HasPrefix(word, ":") { // cobra ends with a line for its own scripts
			fmt.Print(word)
		}
	}
	return err
}

// modelNames returns the models of the config that a half-typed command names, or none if it cannot be read.
func modelNames(c *cobra.Command) []string {
	var flag configFlag
	if config := c.Flag("config"); config != nil {
		flag.Config = config.Value.(*option).target.String()
	}
	cfg, err := flag.load()
	if err != nil {
		return nil
	}
	return cfg.ModelNames()
}
