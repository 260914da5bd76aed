//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/aggregate"
)

// model is an engine, and a second copy of its rule that can be tried without taking a step.
type model struct {
	engine    *robustgd.Engine
	rule      *aggregate.Aggregator
	slots     [][]float32
	rows      [][]float32 // the slots that this request filled
	gradients []robustgd.Gradient
	wide      []float64
	result    []float32
}

func (m *model) read(in io.Reader, clients []string) error {
	if len(clients) > len(m.slots) {
		return fmt.Errorf("%d gradients came for a model of %d clients", len(clients), len(m.slots))
	}
	m.rows, m.gradients = m.slots[:len(clients)], m.gradients[:0]
	for i, row := range m.rows {
		if _, err := io.ReadFull(in, simd.Bytes(row)); err != nil {
			return err
		}
		m.gradients = append(m.gradients, robustgd.Gradient{Client: clients[i], Values: row, Loss: 1})
	}
	return nil
}

func (m *model) handle(r request) (answer reply, row []float32, err error) {
	if r.Do == "start" {
		return m.start(r.Config)
	}
	if m.engine == nil {
		return answer, nil, errors.New("no model has been started")
	}
	switch r.Do {
	case "step":
		answer.timing, err = fastest(r.Seconds, func() {}, m.step)
		answer.Quarantined = m.engine.Quarantined()
		return answer, m.engine.Params(), err
	case "aggregate":
		answer.timing, err = fastest(r.Seconds, m.copyState, m.aggregate)
		simd.Narrow(m.result, m.wide)
		return answer, m.result, err
	}
	return answer, nil, errors.New("unknown request")
}

func (m *model) start(config string) (answer reply, row []float32, err error) {
	var s robustgd.Settings
	if err := toml.NewDecoder(strings.NewReader(config)).DisallowUnknownFields().Decode(&s); err != nil {
		return answer, nil, err
	}
	*m = model{}
	if m.engine, err = robustgd.New(s, nil); err != nil {
		return answer, nil, err
	}
	plan := m.engine.Plan()
	if m.rule, err = aggregate.New(plan.Aggregate); err != nil {
		return answer, nil, err
	}
	m.wide, m.result = make([]float64, s.Size), make([]float32, s.Size)
	for range s.Clients {
		m.slots = append(m.slots, make([]float32, s.Size))
	}
	for k := range plan.Rounds {
		answer.StepSizes = append(answer.StepSizes, plan.Optimizer.StepSize(k+1))
	}
	return answer, m.engine.Params(), nil
}

func (m *model) step() error {
	err := m.engine.Step(m.gradients)
	m.engine.TakeAlerts()
	return err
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
