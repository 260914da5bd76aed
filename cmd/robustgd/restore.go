package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/robustgd/robustgd/internal/admin"
)

type restoreCommand struct {
	File  string `arg:"" help:"What 'robustgd backup' wrote."`
	Force bool   `help:"Replace the models, enrolments and CA that are there."`
	configFlag
	jsonFlag
}

func (restoreCommand) Help() string {
	return `Stop every daemon first. The backup goes to the store that the config names, files or JetStream, whichever it came from. The whole backup is checked before anything changes. A model that the backup lacks stays as it is.

Examples:

	robustgd restore robustgd.tar.gz
	sudo robustgd restore robustgd.tar.gz --force`
}

func (c restoreCommand) Run(ctx context.Context) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	backup, err := os.Open(c.File)
	if err != nil {
		return err
	}
	defer backup.Close()
	models, err := admin.Restore(ctx, cfg, backup, c.Force)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(map[string]any{"models": models})
	}
	fmt.Printf("Restored %s.\n", strings.Join(models, ", "))
	if cfg.NATS.URL == "" {
		fmt.Println("Revoke again any client that was revoked after the backup.")
	}
	return nil
}
