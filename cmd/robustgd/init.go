package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/robustgd/robustgd/config"
)

//go:embed presets/*.toml
var presets embed.FS

type initCommand struct {
	Preset string `default:"try" enum:"try,sensors,fedavg" help:"What to start from: try, sensors or fedavg."`
	Config string `default:"robustgd.toml" help:"The file to write." placeholder:"FILE" short:"c"`
	Force  bool   `help:"Replace the file if it exists."`
	jsonFlag
}

func (*initCommand) Help() string {
	return `Examples:

	robustgd init                   a tiny model to try with the nats CLI
	robustgd init --preset sensors  200 sleepy devices that train for months
	robustgd init --preset fedavg   federated averaging of a PyTorch model`
}

// nextStep is something for the user to do, and the commands that do it.
type nextStep struct {
	Purpose  string   `json:"purpose"`
	Commands []string `json:"commands"`
}

func (c *initCommand) Run(context.Context) error {
	if err := c.write(); err != nil {
		return err
	}
	steps := c.nextSteps()
	if c.JSON {
		return printJSON(map[string]any{"config": c.Config, "preset": c.Preset, "next": steps})
	}
	fmt.Printf("Wrote %s.\n", c.Config)
	for _, step := range steps {
		fmt.Printf("\n%s:\n\n    %s\n", step.Purpose, strings.Join(step.Commands, "\n    "))
	}
	return nil
}

func (c *initCommand) write() error {
	text, err := presets.ReadFile("presets/" + c.Preset + ".toml")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(c.Config), 0o777); err != nil {
		return err
	}
	ifPresent := os.O_EXCL
	if c.Force {
		ifPresent = os.O_TRUNC
	}
	file, err := os.OpenFile(c.Config, os.O_WRONLY|os.O_CREATE|ifPresent, 0o640) // notify.url may go into it
	if errors.Is(err, fs.ErrExist) {
		return usageError{fmt.Errorf("%s already exists: replace it with --force, or choose another file with --config", c.Config)}
	}
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

func (c *initCommand) nextSteps() []nextStep {
	own := func(arguments string) string {
		if c.Config != config.LocalPath {
			arguments += " --config=" + quoteForShell(c.Config)
		}
		return "robustgd " + arguments
	}
	serve := nextStep{"Start the daemon", []string{own("serve")}}
	if c.Preset == "try" {
		return []nextStep{serve, {
			"In another terminal, send a gradient with the NATS CLI (github.com/nats-io/natscli)",
			[]string{`nats request robustgd.toy.grad.me '[1, -2, 5]'`},
		}, {
			"See the step that it caused, from zeros to [-0.1, 0.2, -0.5]",
			[]string{`nats request robustgd.toy.get.me '{"format":"json"}'`, own("status")},
		}}
	}
	edit, client, out := "size, clients and mqtt", "sensor-001", "sensors --out model.json"
	if c.Preset == "fedavg" {
		edit, client, out = "init, clients and listen", "site-a", "global --out model.safetensors"
	}
	return []nextStep{
		{"Set " + edit + " in it, and see what follows", []string{own("check")}},
		serve,
		{"In another terminal, enrol each client and give it its file", []string{own("client add " + client + " --out " + client + ".json")}},
		{"Watch the training, and take the model", []string{own("status"), own("export " + out)}},
	}
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

func quoteForShell(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
