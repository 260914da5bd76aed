package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/robustgd/robustgd/daemon/store"
)

type restoreCommand struct {
	File  string `arg:"" help:"What 'robustgd backup' wrote."`
	Force bool   `help:"Replace the models, enrolments and CA that are there."`
	configFlag
	jsonFlag
}

func (restoreCommand) Help() string {
	return `Stop the daemon first. The whole backup is checked before anything changes. A model that the backup lacks stays as it is.

Examples:

	robustgd restore robustgd.tar.gz
	sudo robustgd restore robustgd.tar.gz --force`
}

func (c restoreCommand) Run() error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	backup, err := os.Open(c.File)
	if err != nil {
		return err
	}
	defer backup.Close()
	models, err := store.Folder(cfg.StateDir).Restore(backup, c.Force)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(map[string]any{"models": models})
	}
	fmt.Printf("Restored %s. A client that was revoked after the backup must be revoked again.\n", strings.Join(models, ", "))
	return nil
}
