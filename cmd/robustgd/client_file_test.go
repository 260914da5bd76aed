package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/transport"
)

func TestNoUserIsTakenForACommentAndNoPersonsPasswordForRandom(t *testing.T) {
	for sheet, want := range map[string]string{
		"# March, first lot\n#,name,role\n1,a,\n2,b,monitor": "a b",
		"name,role\na,\n#old,client\nb,":                     "a b",
		"password,name\n,a\n\"#k7Qm2xVb9RtL4wZp\",b":         "a b",
		"password,name\n,a\n#k7Qm2xVb9RtL4wZp,b":             "line 3 could be a user",
		"a\n#N/A\n":                                          "line 2 could be a user",
		"name,password\na,P@ssw0rd1234!":                     "too easy",
		"name,password\na,Tr0ub4dor&3x":                      "too easy",
		"name,password\na,Administrator2027!":                "too easy",
	} {
		path := filepath.Join(t.TempDir(), "users.csv")
		if err := os.WriteFile(path, []byte(sheet), 0o600); err != nil {
			t.Fatal(err)
		}
		users, err := readUsers(path)
		var names []string
		for _, u := range users {
			names = append(names, u.Name)
		}
		if strings.Join(names, " ") != want && (err == nil || want == "a b" || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q gave %v, %v", sheet, names, err)
		}
	}
}

func TestALargeChangeThatIsCutShortIsKnownNotToBeMade(t *testing.T) {
	conn := daemontest.Start(t, oneValue).Admin()
	conn.Close()
	var users []admin.Entry
	for i := range 2000 {
		users = append(users, admin.Entry{Enrolment: transport.Enrolment{Name: fmt.Sprint("s", i)}})
	}
	if err := conn.Change(t.Context(), admin.Add, users); err == nil || errors.Is(err, admin.ErrUndecided) {
		t.Error(err)
	}
}

const oneValue = "[model.m]\nsize = 1\nclients = 1\noptimizer.step = 1\n"

func TestAddSaysWhomItEnrolled(t *testing.T) {
	d, folder := daemontest.Start(t, oneValue), t.TempDir()
	list := filepath.Join(folder, "list")
	if err := os.WriteFile(list, []byte("b\nc\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for arg, want := range map[string]string{"a": "Enrolled a,", "--from=" + list: "Enrolled 2 users,"} {
		if got := d.Command("client", "add", arg, "--out", folder+"/"); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestARotationUnderSudoLeavesTheFileToItsOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("it needs root")
	}
	d, out := daemontest.Start(t, oneValue), filepath.Join(t.TempDir(), "a.json")
	d.Command("client", "add", "a", "--out", out)
	if err := os.Chown(out, 1234, 1234); err != nil {
		t.Fatal(err)
	}
	d.Command("client", "rotate", "a", "--out", out)
	if info, err := os.Stat(out); err != nil || info.Sys().(*syscall.Stat_t).Uid != 1234 {
		t.Error(info, err)
	}
}
