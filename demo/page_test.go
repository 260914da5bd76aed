package demo

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/robustgd/optim"
)

func TestThePageShowsTheRun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var told daemontest.Log
	ended := make(chan error, 1)
	go func() {
		_, err := Run(ctx, Options{Method: optim.AdvGD, Out: io.Discard, Page: Page{Listen: "127.0.0.1:0", Out: &told}})
		ended <- err
	}()
	defer func() {
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("the demo ended with %v", err)
		}
	}()

	daemontest.Eventually(t, "the page has a loss of the defended model", func() bool {
		address, announced := strings.CutSuffix(strings.TrimPrefix(told.String(), "Watch at "), "#defended\n\n")
		if !announced {
			return false
		}
		response, err := http.Get(address + "metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return err == nil && strings.Contains(string(body), `robustgd_loss{model="defended"}`)
	})
}
