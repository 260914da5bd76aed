package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/transport"
)

// enroller issues and revokes passwords: a running daemon, or the state folder of a stopped one.
type enroller interface {
	Directions(ctx context.Context, name string) (transport.Credentials, error)
	Change(context.Context, admin.Action, []admin.Entry) error
}

// newcomer is a user that is about to get a password.
type newcomer struct {
	admin.Entry
	password string // made here, unless a factory has
}

// prepare makes the users' credentials, and returns the function that puts them in force. So they can be stored first.
func (f daemonFlags) prepare(ctx context.Context, action admin.Action, users []newcomer) (all []transport.Credentials, commit func() error, err error) {
	entries := make([]admin.Entry, len(users))
	err = f.withEnroller(func(e enroller) error {
		directions, err := e.Directions(ctx, users[0].Name)
		for i, u := range users {
			creds := directions
			if u.Role == transport.RoleEvaluator {
				creds.Role = u.Role
			}
			if creds.User, creds.Password = u.Name, u.password; u.password == "" {
				creds.Password = transport.NewPassword()
			}
			u.Hash = transport.HashPassword(creds.Password)
			all, entries[i] = append(all, creds), u.Entry
		}
		return err
	})
	return all, func() error { return f.withEnroller(func(e enroller) error { return e.Change(ctx, action, entries) }) }, err
}

func (f daemonFlags) withEnroller(do func(enroller) error) error {
	conn, err := f.dial()
	if err == nil {
		defer conn.Close()
		return do(conn)
	} else if !errors.Is(err, admin.ErrNotRunning) {
		return err
	}
	cfg, err := f.locate()
	if err != nil {
		return err
	}
	return do(daemon.Stopped{Config: cfg})
}

type clientAddCommand struct {
	Name  name           `arg:"" help:"The user's name, unless --from gives many." optional:""`
	From  string         `help:"Enrol all the users of a list or a CSV file, or none; - is standard input." placeholder:"FILE"`
	Out   string         `help:"Write the credentials to this new file; with --from or a final /, to NAME.json in this folder." placeholder:"PATH" short:"o"`
	Role  transport.Role `default:"client" enum:"client,relay,evaluator,monitor,admin" help:"What it may do: ${enum}."`
	Model []name         `help:"Keep it to this model; may be repeated. Default: all models." placeholder:"M"`
	daemonFlags
	jsonFlag
}

func (clientAddCommand) Help() string {
	return `A password is shown this once: the daemon keeps only its hash. The daemon may be running or stopped.

A list has a name on each line. A CSV file has a column "name", and may have "role", "model" and "password"; --role and --model fill its empty cells. Without --out, the credentials are printed one a line.

Examples:

	robustgd client add site-a --model digits --out site-a.json
	robustgd client add grafana --role monitor --out monitor.json
	robustgd client add --from devices.csv --out credentials/`
}

func (c clientAddCommand) Run(ctx context.Context) error {
	users, err := c.users()
	if err != nil {
		return usageError{err}
	}
	all, commit, err := c.prepare(ctx, admin.Add, users)
	if err != nil {
		return err
	}
	var written []string
	if c.Out != "" {
		written, err = c.writeFiles(all)
	}
	if err == nil {
		err = commit()
	}
	if err != nil && !errors.Is(err, admin.ErrUndecided) {
		for _, path := range written {
			_ = os.Remove(path) // its password opens nothing
		}
		if c.From != "" {
			err = fmt.Errorf("nobody in %s was enrolled: %w", c.From, err)
		}
	}
	if err != nil {
		return err
	}
	return c.report(all)
}

func (c clientAddCommand) users() (users []newcomer, err error) {
	switch {
	case c.Name == "" && c.From == "":
		return nil, errors.New("NAME is missing; or give --from FILE")
	case c.Name != "" && c.From != "":
		return nil, errors.New("give either NAME or --from FILE")
	case c.From == "":
		users = make([]newcomer, 1)
		users[0].Name = string(c.Name)
	default:
		if users, err = readUsers(c.From); err != nil {
			return nil, fmt.Errorf("nobody in %s was enrolled: %w", c.From, err)
		}
	}
	for i := range users {
		if users[i].Role == "" {
			users[i].Role = c.Role
		}
		if users[i].Models == nil {
			users[i].Models = plain(c.Model)
		}
	}
	return users, nil
}

// writeFiles syncs each user's credentials to a new file, and returns the files that it made.
func (c clientAddCommand) writeFiles(all []transport.Credentials) (written []string, err error) {
	toFolder := c.From != "" || strings.HasSuffix(c.Out, "/")
	if toFolder {
		if err := os.MkdirAll(c.Out, 0o700); err != nil {
			return nil, err
		}
	}
	var syncing errgroup.Group
	syncing.SetLimit(64) // syncs that wait together share one commit of the file system
	for _, creds := range all {
		path := c.Out
		if toFolder {
			path = filepath.Join(c.Out, creds.User+".json")
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			err = fmt.Errorf("%s exists, and may hold a password that is in use: move it away, or give another --out", path)
		}
		if err != nil {
			return written, errors.Join(err, syncing.Wait())
		}
		written = append(written, path)
		syncing.Go(func() error {
			_, err := fmt.Fprintf(file, "%s\n", jsonx.Marshal(creds))
			return errors.Join(err, file.Sync(), file.Close())
		})
	}
	return written, syncing.Wait()
}

func (c clientAddCommand) report(all []transport.Credentials) error {
	switch {
	case c.Out == "":
		makeStdoutPrivate()
		out := bufio.NewWriter(os.Stdout)
		for _, creds := range all {
			fmt.Fprintf(out, "%s\n", jsonx.Marshal(creds))
		}
		return out.Flush()
	case c.JSON:
		return printJSON(map[string]any{"enrolled": len(all), "out": c.Out})
	}
	fmt.Printf("Enrolled %d, with the credentials in %s.\n", len(all), c.Out)
	return nil
}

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
	file, err := renameio.NewPendingFile(c.Out, renameio.WithTempDir(filepath.Dir(c.Out)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", c.Out, err)
	}
	defer func() { _ = file.Cleanup() }() // a draft that stays is private too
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
	if err := file.CloseAtomicallyReplace(); err != nil || c.JSON {
		return err
	}
	fmt.Printf("Gave %s a new password, with the credentials in %s.\n", c.Name, c.Out)
	return nil
}
