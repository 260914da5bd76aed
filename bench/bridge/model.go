//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/codec"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/aggregate"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/optim"
)

// model is an engine, and a second copy of its rule that can be tried without taking a step.
type model struct {
	settings  robustgd.Settings
	engine    *robustgd.Engine
	alerts    []alert.Alert // of the last step
	rule      *aggregate.Aggregator
	slots     [][]float32
	rows      [][]float32 // the slots that this request filled
	gradients []robustgd.Gradient
	wide      []float64
	result    []float32
}

func (m *model) read(in io.Reader, r request) error {
	clients := r.Clients
	if len(clients) > len(m.slots) {
		return fmt.Errorf("%d gradients came for a model of %d clients", len(clients), len(m.slots))
	}
	m.rows, m.gradients = m.slots[:len(clients)], m.gradients[:0]
	for i, row := range m.rows {
		if _, err := io.ReadFull(in, simd.Bytes(row)); err != nil {
			return err
		}
		g := robustgd.Gradient{Client: clients[i], Values: row, Loss: 1}
		if i < len(r.Losses) {
			g.Loss = r.Losses[i]
		}
		if i < len(r.Examples) {
			g.Examples = r.Examples[i]
		}
		if c := codec.Named(m.engine.Plan().Compression); c != nil { // as a client would send it
			var err error
			encoder := codec.Encoder{Codec: c, Sender: g.Client, Round: m.engine.Round()}
			if g.CodecError, err = codec.DecodeAll(row, encoder.Gradient(row, 0)...); err != nil {
				return err
			}
		}
		m.gradients = append(m.gradients, g)
	}
	return nil
}

func (m *model) handle(r request) (answer reply, row []float32, err error) {
	if r.Do == "start" {
		return m.start(r)
	}
	if m.engine == nil {
		return answer, nil, errors.New("no model has been started")
	}
	switch r.Do {
	case "step":
		answer.timing, err = fastest(r.Seconds, func() {}, m.step)
		answer.Quarantined, answer.Alerts = m.engine.Quarantined(), m.alerts
		return answer, m.engine.Params(), err
	case "model":
		simd.Narrow(m.result, m.engine.Model())
		return answer, m.result, nil
	case "preview":
		return answer, m.result, m.preview()
	case "aggregate":
		answer.timing, err = fastest(r.Seconds, m.copyState, m.aggregate)
		simd.Narrow(m.result, m.wide)
		return answer, m.result, err
	}
	return answer, nil, errors.New("unknown request")
}

func (m *model) start(r request) (answer reply, row []float32, err error) {
	parsed, err := config.Parse("settings", []byte("[model.bench]\n"+r.Config))
	if err != nil {
		return answer, nil, err
	}
	s := parsed.Models[0].Settings
	s.Seed = r.Seed
	*m = model{settings: s}
	if m.engine, err = robustgd.New(s, r.Start); err != nil {
		return answer, nil, err
	}
	if m.rule, err = aggregate.New(m.engine.Plan().Aggregate); err != nil {
		return answer, nil, err
	}
	m.wide, m.result = make([]float64, s.Size), make([]float32, s.Size)
	for range s.Clients {
		m.slots = append(m.slots, make([]float32, s.Size))
	}
	for k := range uint64(s.Rounds) {
		answer.StepSizes = append(answer.StepSizes, m.engine.Plan().Optimizer.StepSize(k+1))
	}
	return answer, m.engine.Params(), nil
}

func (m *model) step() error {
	err := m.engine.Step(m.answers(m.engine))
	m.alerts = m.engine.TakeAlerts()
	return err
}

// answers returns the request's gradients as answers to the engine's open round.
func (m *model) answers(engine *robustgd.Engine) []robustgd.Gradient {
	for i := range m.gradients {
		m.gradients[i].Round = engine.Round()
	}
	return m.gradients
}

// preview steps a copy of the engine, so that an attacker's search meets the rule with its memory of each client.
// The copy takes a plain step of 1 from the round's parameters, so it moves by the applied gradient.
func (m *model) preview() error {
	state, vectors := m.engine.State()
	for key, vector := range vectors {
		vectors[key] = slices.Clone(vector)
	}
	params := m.engine.Params()
	for i, v := range params {
		vectors["model"][i] = float64(v)
	}
	plain := m.settings
	plain.Optimizer = optim.Settings{Method: optim.GD, Eta: new(1.0)}
	twin, _, err := robustgd.Restore(plain, state, vectors)
	if err != nil {
		return err
	}
	if err := twin.Step(m.answers(twin)); err != nil {
		return err
	}
	for i, after := range twin.Model() {
		m.result[i] = float32(float64(params[i]) - after)
	}
	return nil
}

func (m *model) copyState() {
	state, vectors := m.engine.State()
	m.rule.Restore(state.Aggregate, vectors)
}

// aggregate lets the first row stand for the reference, which only FLTrust reads.
func (m *model) aggregate() error {
	if len(m.rows) == 0 {
		return errors.New("no gradients came")
	}
	return m.rule.Aggregate(m.wide, m.rows, m.rows[0], m.engine.Round())
}
