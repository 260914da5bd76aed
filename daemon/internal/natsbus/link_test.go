package natsbus

import (
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/robustgd/robustgd/internal/logs"
)

func TestRetriesDoNotHideTheNextCause(t *testing.T) {
	core, seen := observer.New(zap.InfoLevel)
	trouble := troubleReporter(logs.Throttled(zap.New(core)))
	for range 100 {
		trouble(nats.ErrNoServers)
		trouble(nats.ErrTimeout)
		trouble(nil)
	}
	trouble(nats.ErrAuthorization)

	var got []string
	for _, entry := range seen.All() {
		got = append(got, entry.Message)
	}
	want := []string{"NATS: " + nats.ErrNoServers.Error(), "NATS: " + nats.ErrTimeout.Error(), "NATS: " + nats.ErrAuthorization.Error()}
	if !slices.Equal(got, want) {
		t.Errorf("logged %q, want %q", got, want)
	}
}
