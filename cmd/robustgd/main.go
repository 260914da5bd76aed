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

	"github.com/alecthomas/kong"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/setting"
)

// commands lists the subcommands in the order of the help text. Each lives in a file of its own.
type commands struct {
	Version kong.VersionFlag `help:"Print the version."`

	Demo  demoCommand  `cmd:"" help:"Watch a fleet train while under attack."`
	Init  initCommand  `cmd:"" help:"Write a commented config, and print what to type next."`
	Check checkCommand `cmd:"" help:"Validate a config, and print what follows from it."`

	Serve  serveCommand  `cmd:"" help:"Run the daemon."`
	Status statusCommand `cmd:"" help:"Show how training goes."`
	Alerts alertsCommand `cmd:"" help:"Show stored and live alerts."`
	Export exportCommand `cmd:"" help:"Write the model to a file."`

	Client      clientCommand      `cmd:"" help:"Enrol, list, revoke and release clients."`
	Permissions permissionsCommand `cmd:"" help:"Print the users that an existing NATS server needs."`
	Pause       pauseCommand       `cmd:"" help:"Stop taking gradients."`
	Resume      resumeCommand      `cmd:"" help:"Go on after a pause."`
	Budget      budgetCommand      `cmd:"" help:"Act on the corruption budget."`

	Rollback rollbackCommand `cmd:"" help:"Return to an earlier model."`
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

func main() {
	parser := kong.Must(&commands{},
		kong.Name("robustgd"),
		kong.Description(description),
		wholeNumbers(),
		kong.Vars{"version": "robustgd " + daemon.Version()},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}))

	if err := run(parser, os.Args[1:]); err != nil {
		if _, logged := errors.AsType[loggedError](err); !logged {
			fmt.Fprintln(os.Stderr, "robustgd:", err)
		}
		if _, ok := errors.AsType[usageError](err); ok {
			os.Exit(exitUsage)
		}
		os.Exit(exitFailure)
	}
}

func run(parser *kong.Kong, args []string) error {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		return usageError{fmt.Errorf("%w (%s)", err, helpHint(err, args))}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for a clean stop, and a second one ends the process.
	context.AfterFunc(ctx, stop)
	command.BindTo(ctx, (*context.Context)(nil))
	return command.Run()
}

// helpHint points to the help of the command that was being typed.
func helpHint(err error, args []string) string {
	if parsing, ok := errors.AsType[*kong.ParseError](err); ok && parsing.Context.Selected() != nil {
		return "see " + parsing.Context.Selected().FullPath() + " --help"
	}
	if strings.HasPrefix(args[0], "-") {
		return "flags come after the command; see robustgd --help"
	}
	return "see robustgd --help"
}

// flagError turns a library's complaint about a setting into one about the flag of the same name.
func flagError(err error) error {
	if e, ok := errors.AsType[*setting.Error](err); ok {
		return usageError{fmt.Errorf("--%s %s", strings.ReplaceAll(e.Key, "_", "-"), e.Problem)}
	}
	return err
}
