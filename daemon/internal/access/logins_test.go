package access

import (
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/time/rate"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/httpapi"
)

func TestStrangersCannotLockOutAUserThatWasOnceForbiddenASubject(t *testing.T) {
	user := &server.User{Username: "a", Password: "a", Permissions: &server.Permissions{Publish: &server.SubjectPermission{Allow: []string{"own"}}}}
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, Users: []*server.User{user}})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	defer s.Shutdown()
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	l := newLogins(config.NATS{URL: s.ClientURL()})
	defer l.Stop()
	if err := l.Authorise("a", "a", "own"); err != nil {
		t.Fatal(err)
	}
	l.attempts = rate.NewLimiter(0, 0) // wrong passwords have used them up
	if other, own := l.Authorise("a", "a", "other"), l.Authorise("a", "a", "own"); !errors.Is(other, httpapi.ErrForbidden) || own != nil {
		t.Errorf("another's subject: %v; its own after that: %v", other, own)
	}
}
