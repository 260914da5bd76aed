package fleet

import (
	"math/rand/v2"
	"slices"

	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/internal/sim/classify"
)

const maxHidden = 4096

// Classification is the task of labelling a data set. Under drift, each device's data turns into the next one's.
type Classification struct {
	Train, Test classify.Dataset
	Hidden      int // units in a hidden layer, which makes the loss non-convex; 0 gives logistic regression
	Ridge       float64
}

type classifier interface {
	Size() int
	Gradient(dst, params []float32, batch []int) float64
	Accuracy(params []float32) float64
}

func (t Classification) on(data classify.Dataset) classifier {
	if t.Hidden > 0 {
		return network{data: data, hidden: t.Hidden, ridge: t.Ridge}
	}
	return classify.Softmax{Data: data, Ridge: t.Ridge}
}

// Size implements [Task].
func (t Classification) Size() int { return t.on(t.Train).Size() }

type classificationProblem struct {
	honest, flipped, test classifier
	shares                [][]int
	start                 []float64
	batch                 []int
}

// Deal implements [Task].
func (t Classification) Deal(s Scenario, random *rand.Rand) (Problem, error) {
	switch {
	case t.Hidden < 0 || t.Hidden > maxHidden:
		return nil, setting.Errorf("hidden", "must be from 0 to %d, not %d", maxHidden, t.Hidden)
	case !(t.Ridge >= 0 && t.Ridge <= 1):
		return nil, setting.Errorf("ridge", "must be from 0 to 1, not %v", t.Ridge)
	case s.Devices > t.Train.Len():
		return nil, setting.Errorf("clients", "must be at most the %d examples, not %d", t.Train.Len(), s.Devices)
	}
	flipped := t.Train
	flipped.Labels = make([]int, t.Train.Len())
	for i, label := range t.Train.Labels {
		flipped.Labels[i] = t.Train.Classes - 1 - label
	}
	p := &classificationProblem{honest: t.on(t.Train), flipped: t.on(flipped), test: t.on(t.Test)}
	if net, ok := p.honest.(network); ok {
		p.start = net.start(random)
	}
	var err error
	switch s.Partition {
	case Even:
		p.shares, err = t.Train.Even(s.Devices, random)
	case Dirichlet:
		p.shares, err = t.Train.Dirichlet(s.Devices, s.Alpha, random)
	case OneClass:
		p.shares, err = t.Train.OneClass(s.Devices, random)
	case TwoClasses:
		p.shares = twoClasses(t.Train, s.Devices)
	default:
		err = unknownPartition(s.Partition)
	}
	if err == nil && slices.ContainsFunc(p.shares, func(share []int) bool { return len(share) == 0 }) {
		err = setting.Errorf("partition", "%s leaves a device without examples", s.Partition)
	}
	return p, err
}

// twoClasses gives each device all the examples of two classes.
func twoClasses(data classify.Dataset, devices int) [][]int {
	shares := make([][]int, devices)
	for device := range shares {
		for i, label := range data.Labels {
			if label == device%data.Classes || label == secondClass(device, data.Classes) {
				shares[device] = append(shares[device], i)
			}
		}
	}
	return shares
}

func (p *classificationProblem) Start() []float64 { return p.start }

func (p *classificationProblem) Gradient(dst, params []float32, r Request) float64 {
	shift := int(r.Drift)
	old, next := p.shares[(r.Device+shift)%len(p.shares)], p.shares[(r.Device+shift+1)%len(p.shares)]
	p.batch = p.batch[:0]
	if r.Batch == 0 {
		p.batch = append(p.batch, old...)
	}
	for range r.Batch {
		share := old
		if r.Random.Float64() < r.Drift-float64(shift) {
			share = next
		}
		p.batch = append(p.batch, share[r.Random.IntN(len(share))])
	}
	if r.FlipLabels {
		return p.flipped.Gradient(dst, params, p.batch)
	}
	return p.honest.Gradient(dst, params, p.batch)
}

func (p *classificationProblem) Accuracy(params []float32, _ float64) float64 {
	return p.test.Accuracy(params)
}
