package optim

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/setting"
)

var sapdKeys = slices.Concat(curvatureKeys, []string{"kl_radius", "ridge", "dual_ridge", "coupling", "theta"})

func resolveSAPD(s Settings) (Method, error) {
	l, mu, err := s.constants()
	if err = cmp.Or(s.refuseSchedule(), err); err != nil {
		return nil, err
	}
	r := Robust{KLRadius: setting.Or(s.KLRadius, DefaultKLRadius), Clients: max(s.Clients, 1)}
	r.MuX, r.MuY = setting.Or(s.Ridge, mu), setting.Or(s.DualRidge, DefaultDualRidge)
	// A smooth, non-negative loss has ‖gradient‖² ≤ 2L·loss, so the default holds while the mean loss is below 1.
	coupling := setting.Or(s.Coupling, math.Sqrt(2*l*float64(r.Clients)))
	least := LeastTheta(r.MuX, r.MuY, l, coupling, 0)
	r.Theta = setting.Or(s.Theta, least)
	switch {
	case least > 1-1/MaxCondition/2:
		return nil, setting.Errorf("ridge", "is so small beside the smoothness and the coupling that the model would never move")
	case r.Theta < least:
		return nil, setting.Errorf("theta", "must be at least %v to converge with these constants, not %v", least, r.Theta)
	}
	return r, nil
}

// Robust is SAPD for distributionally robust training: y weighs the clients' losses, and stays
// within KLRadius of equal weights.
type Robust struct {
	Saddle
	KLRadius float64
	Clients  int // gradients in a full round
}

// StepSize implements [Method].
func (r Robust) StepSize(uint64) float64 { return (1 - r.Theta) / r.MuX }

// Proof implements [Method].
func (Robust) Proof(_, _ float64) (Proof, error) {
	return Proof{}, errors.New("no bound under corruption is known for sapd")
}

func (r Robust) describe() string {
	return fmt.Sprintf("(step %.4g, ridge %.4g, kl_radius %.4g)", r.StepSize(1), r.MuX, r.KLRadius)
}

func (r Robust) tuning() Numbers {
	return Numbers{{"eta", r.StepSize(1)}, {"theta", r.Theta}, {"dual_ridge", r.MuY}, {"kl_radius", r.KLRadius}}
}

func (Robust) values(int) int { return 0 }

func (r Robust) start(shared *run, saved *memory) stepper {
	s := &sapd{Robust: r, linear: startLinear(Constant{Momentum{Eta: r.StepSize(1)}}, shared, saved)}
	s.retain = r.Theta + (1-shared.scale)*(1-r.Theta) // the ridge's pull shrinks with the step
	if validWeights(saved.weights) {
		s.weights.current = slices.Clone(saved.weights)
	} else {
		saved.lost = true
	}
	return s
}

// sapd is a run of [Robust].
type sapd struct {
	Robust
	*linear
	weights weights
}

func (s *sapd) step(g []float64) (Motion, bool) {
	motion, taken := s.linear.step(g)
	if taken {
		s.weights.commit()
	}
	return motion, taken
}

func (s *sapd) save(m *memory) { m.weights = s.weights.current }

// rememberedRounds is how many full rounds' worth of clients keep their weight while absent.
const rememberedRounds = 4

// Weight is what SAPD remembers of one client.
type Weight struct {
	Client string  `cbor:"client"`
	Share  float64 `cbor:"share"` // its weight times the clients of its round, so that 1 is an equal share
	Loss   float64 `cbor:"loss"`
	Step   uint64  `cbor:"step"` // when it last answered
}

// weights are sorted by client. A proposal takes effect only with the step that it was made for.
type weights struct {
	current, proposed []Weight
	pending           bool
	y                 []float64
	ball              KLBall
}

func byClient(a, b Weight) int { return cmp.Compare(a.Client, b.Client) }

func validWeights(all []Weight) bool {
	return slices.IsSortedFunc(all, byClient) && !slices.ContainsFunc(all, func(w Weight) bool {
		return !(w.Share >= 0 && w.Share <= math.MaxInt32 && math.Abs(w.Loss) <= math.MaxFloat32)
	})
}

func (w *weights) commit() {
	if w.pending {
		w.current, w.proposed, w.pending = w.proposed, w.current, false
	}
}

// Weigh is the first half of a step whose plan needs losses. From the finite losses of distinct clients at
// [Optimizer.Query], it returns their weights, valid until the next call. Pass the weighted sum of
// their gradients to [Optimizer.Step]. A newcomer starts with an equal share.
func (o *Optimizer) Weigh(clients []string, losses []float64) []float64 {
	s := o.stepper.(*sapd)
	w, robust, count := &s.weights, s.Robust, float64(len(clients))
	w.proposed, w.y = append(w.proposed[:0], w.current...), w.y[:0]
	slot := func(client string) (int, bool) {
		return slices.BinarySearchFunc(w.current, Weight{Client: client}, byClient)
	}
	for i, client := range clients {
		last := Weight{Share: 1, Loss: losses[i]}
		if at, known := slot(client); known {
			last = w.current[at]
		}
		if last.Step != o.steps {
			last.Loss = losses[i] // an old loss says nothing about the present trend
		}
		w.y = append(w.y, robust.ascend(last.Share/count, losses[i], last.Loss))
	}
	w.ball.Radius = robust.KLRadius
	w.ball.Project(w.y)

	for i, client := range clients {
		weight := Weight{Client: client, Share: w.y[i] * count, Loss: losses[i], Step: o.steps + 1}
		if at, known := slot(client); known {
			w.proposed[at] = weight
		} else {
			w.proposed = append(w.proposed, weight)
		}
	}
	if limit := rememberedRounds * max(robust.Clients, len(clients)); len(w.proposed) > limit {
		slices.SortFunc(w.proposed, func(a, b Weight) int { return cmp.Or(cmp.Compare(b.Step, a.Step), byClient(a, b)) })
		w.proposed = w.proposed[:limit]
	}
	slices.SortFunc(w.proposed, byClient)
	w.pending = true
	return w.y
}

// Weights returns, by client, the weights of the last SAPD step. It is nil for other methods.
func (o *Optimizer) Weights() map[string]float64 {
	s, weighs := o.stepper.(*sapd)
	if !weighs {
		return nil
	}
	var clients []string
	var shares []float64
	for _, w := range s.weights.current {
		if w.Step == o.steps {
			clients, shares = append(clients, w.Client), append(shares, w.Share)
		}
	}
	if clients == nil {
		return nil
	}
	byName, total := make(map[string]float64, len(clients)), floats.Sum(shares)
	for i, client := range clients {
		byName[client] = shares[i] / total
	}
	return byName
}
