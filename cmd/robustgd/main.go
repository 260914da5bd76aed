// Command robustgd trains a model from gradients that it cannot trust.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/setting"
)

// commands lists the subcommands in the order of the help text. Each lives in a file of its own.
type commands struct {
	Version bool `help:"Print the version."`

	Demo  demoCommand  `cmd:"" help:"Watch a fleet train while under attack."`
	Init  initCommand  `cmd:"" help:"Write a commented config, and print what to type next."`
	Check checkCommand `cmd:"" help:"Validate a config, and print what follows from it."`

	Serve   serveCommand   `cmd:"" help:"Run the daemon."`
	Status  statusCommand  `cmd:"" help:"Show how training goes."`
	Alerts  alertsCommand  `cmd:"" help:"Show stored and live alerts."`
	History historyCommand `cmd:"" help:"Show the loss and the evaluators' figures, round by round."`
	Export  exportCommand  `cmd:"" help:"Write the model to a file."`

	Client      clientCommand      `cmd:"" help:"Enrol, list, revoke and release clients."`
	Permissions permissionsCommand `cmd:"" help:"Print the users that an existing NATS server needs."`
	Pause       pauseCommand       `cmd:"" help:"Stop taking gradients."`
	Resume      resumeCommand      `cmd:"" help:"Go on after a pause."`
	Budget      budgetCommand      `cmd:"" help:"Act on the corruption budget."`

	Rollback rollbackCommand `cmd:"" help:"Return to an earlier model."`
	Reset    resetCommand    `cmd:"" help:"Start a new experiment, or go back to an earlier one."`
	Backup   backupCommand   `cmd:"" help:"Write the whole state to one file."`
	Restore  restoreCommand  `cmd:"" help:"Put a backup in place."`

	Design   designCommand   `cmd:"" help:"Work out a method's coefficients, speed, risk and room for corruption."`
	Simulate simulateCommand `cmd:"" help:"Run an experiment offline."`

	Completion completionCommand `cmd:"" help:"Print the Tab completion for a shell."`
}

const description = `Train a model from gradients that you cannot trust.

Examples:

	robustgd demo               watch a fleet train while under attack
	robustgd init --preset try  write a config, and print what to type next
	robustgd serve              run the daemon
	robustgd status             see how training goes`

const (
	exitFailure = 1
	exitUsage   = 2
)

// usageError marks a mistake in the flags or the config.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// loggedError marks a failure that is in the log already.
type loggedError struct{ error }

func (e loggedError) Unwrap() error { return e.error }

func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	all := &commands{}
	root := declare("robustgd", description, all)
	noCommand := root.RunE
	root.RunE = func(c *cobra.Command, args []string) error {
		if !all.Version {
			return noCommand(c, args)
		}
		fmt.Println("robustgd", daemon.Version())
		return nil
	}
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetHelpFunc(printHelp)
	return root
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		if _, logged := errors.AsType[loggedError](err); !logged {
			fmt.Fprintln(os.Stderr, "robustgd:", err)
		}
		if _, ok := errors.AsType[usageError](err); ok {
			os.Exit(exitUsage)
		}
		os.Exit(exitFailure)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for a clean stop, and a second one ends the process.
	context.AfterFunc(ctx, stop)

	root := newRoot()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if _, ran := errors.AsType[runError](err); ran || err == nil {
		return err
	}
	return usageError{fmt.Errorf("%w (see %s --help)", err, command.CommandPath())}
}

// flagError turns a library's complaint about a setting into one about the flag of the same name.
func flagError(err error) error {
	if e, ok := errors.AsType[*setting.Error](err); ok {
		return usageError{fmt.Errorf("--%s %s", strings.ReplaceAll(e.Key, "_", "-"), e.Problem)}
	}
	return err
}
