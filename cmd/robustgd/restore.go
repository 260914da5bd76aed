package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
)

type restoreCommand struct {
	File  string `arg:"" help:"What 'robustgd backup' wrote."`
	Force bool   `help:"Replace the models that are there. Newer passwords and revocations stay."`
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
	restored, err := admin.Restore(ctx, cfg, backup, c.Force)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(restored)
	}
	fmt.Printf("Restored %s.\n", strings.Join(restored.Models, ", "))
	if len(restored.Kept) > 0 {
		fmt.Printf("Users that keep a password from after the backup (%d): %s.\n", len(restored.Kept), firstFew(restored.Kept))
	}
	if len(restored.LeftOut) > 0 {
		fmt.Printf("Users that stay revoked (%d): %s.\n", len(restored.LeftOut), firstFew(restored.LeftOut))
	}
	if len(restored.Admitted) > 0 {
		fmt.Printf("Users that get in as they did at %s, when the backup was made (%d): %s.\n",
			restored.AsOf.Format(time.RFC3339), len(restored.Admitted), firstFew(restored.Admitted))
		fmt.Println("The folder had no record of what came after. Before you start the daemon, read `robustgd client list`, " +
			"and revoke again any that were revoked or rotated since.")
	}
	return nil
}
