package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/store"
)

type backupCommand struct {
	Out string `help:"The file to write, a .tar.gz." placeholder:"FILE" required:"" short:"o"`
	daemonFlags
	jsonFlag
}

func (backupCommand) Help() string {
	return `It holds every model with its checkpoints and alerts, the enrolments and the CA's key, so only its owner may read it. The daemon may be running or stopped.

Examples:

	robustgd backup --out robustgd.tar.gz
	robustgd backup --out gateway-7.tar.gz --creds admin.json`
}

func (c backupCommand) Run(ctx context.Context) error {
	if c.Out == "-" {
		return usageError{errors.New("--out must name a file: a backup is not written to standard output")}
	}
	if info, err := os.Lstat(c.Out); err == nil && !info.Mode().IsRegular() {
		return usageError{fmt.Errorf("--out must name a file, and %s is a folder, a link or a device", c.Out)}
	}
	file, err := newPrivateFile(c.Out)
	if err != nil {
		return err
	}
	defer file.discard()
	if err = c.fromDaemon(ctx, file); errors.Is(err, admin.ErrNotRunning) {
		err = c.fromStore(file)
	}
	if err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err == nil {
		err = file.commit()
	}
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(map[string]any{"out": c.Out, "bytes": size})
	}
	fmt.Printf("Wrote %s to %s.\n", humanize.Bytes(uint64(size)), c.Out)
	return nil
}

func (c backupCommand) fromDaemon(ctx context.Context, w io.Writer) error {
	conn, err := c.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	backup, err := conn.Backup(ctx)
	if err == nil {
		_, err = io.Copy(w, backup)
	}
	return err
}

func (c backupCommand) fromStore(w io.Writer) error {
	stored, done, err := c.openStore()
	if err != nil {
		return err
	}
	defer done()
	return store.Backup(w, stored, func(_ string, read func()) { read() })
}
