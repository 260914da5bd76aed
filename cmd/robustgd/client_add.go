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

	"golang.org/x/sync/errgroup"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/transport"
)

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
	return written, errors.Join(syncing.Wait(), syncFolder(filepath.Dir(written[0])))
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
	who := fmt.Sprintf("%d users", len(all))
	if len(all) == 1 {
		who = all[0].User
	}
	fmt.Printf("Enrolled %s, with the credentials in %s.\n", who, c.Out)
	return nil
}
