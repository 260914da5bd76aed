//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

const megabyte = 1e6

// result holds the daemon's figures, but for ClientCPU.
type result struct {
	Size       int    `json:"size"`
	Clients    int    `json:"clients"`
	Aggregator string `json:"aggregator"`
	Sync       string `json:"sync"`
	TLS        bool   `json:"tls"`

	Rounds          uint64  `json:"rounds"`
	RoundsPerSecond float64 `json:"rounds_per_second"`
	ServerCPU       float64 `json:"server_cpu_ms_per_round"`
	ClientCPU       float64 `json:"client_cpu_ms_per_round"` // of all clients together, which share the machine
	PeakRSS         float64 `json:"peak_rss_mb"`
	IdleRSS         float64 `json:"idle_rss_mb"`
	IdleCPU         float64 `json:"idle_cpu_percent"` // of one core
	Ready           float64 `json:"ready_ms"`         // at a first start, which also creates the state

	// These show whether the rounds were full and the fleet passed for honest.
	GradientsPerRound float64 `json:"gradients_per_round"`
	Warnings          int64   `json:"warnings"`
}

func measure(ctx context.Context, f flags, parent string, size int) (r result, err error) {
	r = result{Size: size, Clients: f.Clients, Aggregator: f.Aggregator, Sync: f.Sync, TLS: f.TLS}
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return r, err
	}
	defer os.RemoveAll(dir)
	s, err := startServer(ctx, f, dir, size)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, s.stop()) }()
	r.Ready = milliseconds(s.ready)

	if err := r.measureIdle(ctx, s, f.Idle); err != nil {
		return r, err
	}
	if err := r.measureRounds(ctx, s, f.Duration); err != nil {
		return r, err
	}
	end, err := s.usage()
	if err != nil {
		return r, err
	}
	r.PeakRSS, r.Warnings = end.peakRSS/megabyte, s.warnings.Load()
	r.GradientsPerRound, err = s.gradientsPerRound(ctx, f.Clients)
	return r, err
}

func (r *result) measureIdle(ctx context.Context, s *server, length time.Duration) error {
	if err := sleep(ctx, length/5); err != nil {
		return err
	}
	before, errBefore := s.usage()
	errSleep := sleep(ctx, length)
	after, errAfter := s.usage()
	r.IdleRSS = after.rss / megabyte
	r.IdleCPU = 100 * (after.cpu - before.cpu).Seconds() / after.at.Sub(before.at).Seconds()
	return errors.Join(errBefore, errSleep, errAfter)
}

// measureRounds takes its two readings as rounds begin, so that it counts whole ones however slow they are.
func (r *result) measureRounds(parent context.Context, s *server, length time.Duration) error {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	go func() {
		<-s.exited
		stop(errors.New("the daemon has stopped"))
	}()
	fleet := make([]transport.Credentials, r.Clients)
	for i := range fleet {
		var err error
		if fleet[i], err = s.enrol(ctx, fmt.Sprint("client-", i)); err != nil {
			return err
		}
	}

	done := errors.New("measured")
	var began time.Time
	var first *usage
	var firstRound uint64
	read := func(round uint64) {
		if round == 0 { // it waits for every client to connect
			return
		}
		if began.IsZero() {
			began = time.Now()
		}
		if first == nil && time.Since(began) < length/5 || first != nil && time.Since(first.at) < length {
			return
		}
		switch u, err := s.usage(); {
		case err != nil:
			stop(err)
		case first == nil:
			first, firstRound = &u, round
		default:
			r.Rounds = round - firstRound
			r.RoundsPerSecond = float64(r.Rounds) / u.at.Sub(first.at).Seconds()
			r.ServerCPU = milliseconds(u.cpu-first.cpu) / float64(r.Rounds)
			r.ClientCPU = milliseconds(u.ownCPU-first.ownCPU) / float64(r.Rounds)
			stop(done)
		}
	}

	var clients sync.WaitGroup
	for i, gradient := range honestGradients(r.Clients, r.Size) {
		onRound := func(uint64) {}
		if i == 0 {
			onRound = read
		}
		clients.Go(func() { stop(answer(ctx, fleet[i], gradient, onRound)) })
	}
	clients.Wait()
	if err := context.Cause(ctx); !errors.Is(err, done) {
		return err
	}
	return nil
}

func answer(ctx context.Context, creds transport.Credentials, gradient []float32, onRound func(uint64)) error {
	c, err := client.Connect(ctx, model, creds, &client.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer c.Close()
	for round, err := range c.Rounds(ctx) {
		if err != nil {
			return err
		}
		onRound(round.Number)
		if err := round.Send(ctx, gradient); err != nil {
			return err
		}
	}
	return nil
}

// honestGradients returns a common direction plus noise of each client's own. Equal vectors would pass for
// collusion, and would let the aggregation off lightly.
func honestGradients(clients, size int) [][]float32 {
	gradients := make([][]float32, clients)
	for c := range gradients {
		common, own := rand.New(rand.NewPCG(0, 0)), rand.New(rand.NewPCG(1, uint64(c)))
		gradients[c] = make([]float32, size)
		for i := range size {
			gradients[c][i] = float32(common.NormFloat64()+own.NormFloat64()) / 100
		}
	}
	return gradients
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }
