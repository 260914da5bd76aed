package optim

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Robust is SAPD for distributionally robust training: y weighs the clients' losses, and stays
// within KLRadius of equal weights.
type Robust struct {
	Saddle
	KLRadius float64
	Clients  int // gradients in a full round
}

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

// Weigh is the first half of a SAPD step. From the finite losses of distinct clients at
// [Optimizer.Query], it returns their weights, valid until the next call. Pass the weighted sum of
// their gradients to [Optimizer.Step]. A newcomer starts with an equal share.
func (o *Optimizer) Weigh(clients []string, losses []float64) []float64 {
	w, robust, count := &o.weights, o.plan.Robust, float64(len(clients))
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
	var clients []string
	var shares []float64
	for _, w := range o.weights.current {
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
