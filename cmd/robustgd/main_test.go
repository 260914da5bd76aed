package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/robustgd/robustgd/transport"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"robustgd": main, "ask": ask})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Cmds:                map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "eventually": eventually},
	})
}

// exits STATUS COMMAND... runs a command that must end with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		got = exit.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

// eventually COMMAND... runs a command until it succeeds, as `robustgd status` does once a daemon is up.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); ts.Exec(args[0], args[1:]...) != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("%s never succeeded", strings.Join(args, " "))
		}
	}
}

// ask CREDS SUBJECT BODY prints the answer to a request, as `nats request` would.
func ask() {
	answer, err := request(os.Args[1], os.Args[2], os.Args[3])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Printf("%s\n", answer)
}

func request(credsFile, subject, body string) ([]byte, error) {
	creds, err := transport.ReadCredentials(credsFile)
	if err != nil {
		return nil, err
	}
	options, err := creds.Options()
	if err != nil {
		return nil, err
	}
	nc, err := nats.Connect(creds.URL, options...)
	if err != nil {
		return nil, err
	}
	defer nc.Close()
	reply, err := nc.Request(subject, []byte(body), time.Minute)
	if err != nil {
		return nil, err
	}
	return reply.Data, nil
}
