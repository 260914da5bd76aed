package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/transport"
)

type clientRotateCommand struct {
	Name name   `arg:"" help:"The user's name."`
	Out  string `help:"Write the credentials to this file. The user's old ones stay there until the new ones work." placeholder:"FILE" short:"o"`
	daemonFlags
	jsonFlag
}

func (c clientRotateCommand) Run(ctx context.Context) error {
	users := make([]newcomer, 1)
	users[0].Name = string(c.Name)
	all, commit, err := c.prepare(ctx, admin.Rotate, users)
	if err != nil {
		return err
	}
	if c.Out == "" {
		if err := commit(); err != nil {
			return err
		}
		makeStdoutPrivate()
		return printJSON(all[0])
	}
	if old, err := transport.ReadCredentials(c.Out); !errors.Is(err, fs.ErrNotExist) && !strings.EqualFold(old.User, all[0].User) {
		return usageError{fmt.Errorf("%s exists, and does not hold the credentials of %s: give another --out", c.Out, c.Name)}
	}
	file, err := newPrivateFile(c.Out)
	if err != nil {
		return err
	}
	defer file.discard()
	// Under sudo, the program that reads the old file must still be able to.
	if old, err := os.Stat(c.Out); err == nil && os.Geteuid() == 0 {
		owner := old.Sys().(*syscall.Stat_t)
		if err := file.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
	}
	if _, err = fmt.Fprintf(file, "%s\n", jsonx.Marshal(all[0])); err == nil {
		err = commit()
	}
	if err != nil {
		return err
	}
	if err := file.commit(); err != nil || c.JSON {
		return err
	}
	fmt.Printf("Gave %s a new password, with the credentials in %s.\n", c.Name, c.Out)
	return nil
}
