package main

import (
	"fmt"
	"slices"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"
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

func (c completionCommand) Run(parsed *kong.Context) error {
	if !c.Suggest {
		fmt.Print(completionScripts[c.Shell])
		return nil
	}
	tree, err := kongplete.Command(parsed.Kong)
	if err != nil {
		return err
	}
	complete.New(parsed.Model.Name, withModelNames(tree, parsed.Model.Node)).Complete()
	return nil
}

// withModelNames makes every command that takes a model offer those of the config.
func withModelNames(command complete.Command, node *kong.Node) complete.Command {
	if len(node.Positional) > 0 && node.Positional[0].Name == "model" {
		command.Args = complete.PredictFunc(modelNames)
	}
	for _, child := range node.Children {
		if !child.Hidden {
			command.Sub[child.Name] = withModelNames(command.Sub[child.Name], child)
		}
	}
	return command
}

func modelNames(typed complete.Args) (names []string) {
	var flag configFlag
	at := slices.IndexFunc(typed.Completed, func(word string) bool { return word == "--config" || word == "-c" })
	if at >= 0 && at+1 < len(typed.Completed) {
		flag.Config = typed.Completed[at+1]
	}
	if cfg, err := flag.load(); err == nil { // a Tab is no time for an error message
		names = cfg.ModelNames()
	}
	return names
}
