package robustgd_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/pnorm"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

// convexLoss is, in each coordinate, curve·t²/2 + bend·(√(1 + t²) − 1) + slope·t, where t is the offset from the fleet's minimum.
type convexLoss struct{ curve, bend, slope []float64 }

func (c convexLoss) gradient(params []float32, minimum []float64) []float64 {
	g := make([]float64, len(params))
	for j := range g {
		t := float64(params[j]) - minimum[j]
		g[j] = c.curve[j]*t + c.bend[j]*t/math.Hypot(1, t) + c.slope[j]
	}
	return g
}

// world is a random problem with an exactly known gap, a fleet on uneven data, and an adversary.
type world struct {
	*rig
	random  *rand.Rand
	minimum []float64
	clients []convexLoss // the honest ones
	mean    convexLoss   // of those, by their weights
	weights []float64    // by client
	claims  []uint32
	history [][]float32 // each round's parameters

	budgeted       bool // the adversary keeps within the budget; otherwise it owns tolerate clients
	coarse, patchy bool
	patience       float64 // the chance that the adversary waits
	spent          float64
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newWorld(t *testing.T, seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 3))
	sometimes := func() bool { return random.IntN(4) == 0 }
	w := &world{random: random, budgeted: seed%2 == 0, coarse: sometimes(), patchy: sometimes(), patience: pick(random, 0, 0.5, 0.97)}
	s := model(pick(random, 1, 1, 2, 6), pick(random, 1, 3, 7))
	s.Tolerate, s.OnDiverging = new(random.IntN((s.Clients+1)/2)), "alert" // some adversaries do wreck the model
	honest := s.Clients
	if !w.budgeted {
		honest -= *s.Tolerate
	}
	weighted := w.drawWeights(&s)
	w.drawLosses(s.Size, honest)

	s.Optimizer = pick(random,
		optim.Settings{}, optim.Settings{Omega: new(1.0), Hold: 10}, optim.Settings{MinStep: new(1e-3)}, optim.Settings{Method: optim.GD},
		optim.Settings{Method: optim.RATMM}, optim.Settings{Method: optim.RAAGD, Slack: new(1.0)}, optim.Settings{Method: optim.AGD}, optim.Settings{SwitchAt: 15}, optim.Settings{SwitchAt: optim.Auto})
	s.Optimizer.Convexity = floats.Min(w.mean.curve)
	s.Optimizer.Smoothness = floats.Max(floats.AddTo(make([]float64, s.Size), w.mean.curve, w.mean.bend))
	s.Optimizer.Noise, s.Aggregator = new(0.0), pick(random, "auto", "mean", "median")
	if weighted && s.Aggregator == "median" {
		s.Aggregator = "auto"
	}
	if w.budgeted {
		s.Aggregator, s.Optimizer.Noise = "mean", pick(random, nil, new(0.0), new(0.0), new(0.05))
		s.Budget = ledger.Settings{P: new(pick(random, 1, 1.5, 2, 4, math.Inf(1))), Q: new(pick(random, 1, 2, math.Inf(1))), Scale: new(pick(random, 1e-6, 0.1, 5))}
	}
	if sometimes() {
		s.MaxStaleness = 3
	}
	if sometimes() {
		s.MaxGradient = new(pick(random, 0.5, 20))
	}
	if sometimes() {
		s.Optimizer.Radius = new(floats.Norm(w.minimum, 2) * pick(random, 0.5, 1.1))
	}
	if sometimes() {
		s.Reference = "lab"
	}
	from := slices.Clone(w.minimum)
	floats.AddConst(pick(random, 0, 3.0), from)
	engine, err := robustgd.New(s, from)
	if err != nil {
		t.Fatal(err)
	}
	w.rig = &rig{Engine: engine, t: t, settings: s}
	return w
}

// drawWeights gives half of the worlds weights, from the operator or from claims.
func (w *world) drawWeights(s *robustgd.Settings) (weighted bool) {
	w.weights, w.claims = slices.Repeat([]float64{1}, s.Clients), make([]uint32, s.Clients)
	switch w.random.IntN(4) {
	case 0:
		s.Weights = map[string]float64{}
		for i := range w.weights {
			w.weights[i] = math.Exp(w.random.NormFloat64())
			s.Weights[fmt.Sprint("c", i)] = w.weights[i]
		}
	case 1:
		for i := range w.claims {
			w.claims[i] = 1 + w.random.Uint32N(100)*w.random.Uint32N(100)
		}
		s.ClaimedWeights, w.weights = true, cappedClaims(w.claims, *s.Tolerate)
	default:
		return false
	}
	return true
}

func (w *world) drawLosses(size, clients int) {
	zeros := func() convexLoss {
		return convexLoss{make([]float64, size), make([]float64, size), make([]float64, size)}
	}
	far, uneven, bend, skew := pick(w.random, 1, 1e4), pick(w.random, 0, 0, 3.0), pick(w.random, 0, 2.0), pick(w.random, 0, 1.5)
	w.mean = zeros()
	for range size {
		w.minimum = append(w.minimum, far*w.random.NormFloat64())
	}
	for _, weight := range w.weights[:clients] {
		c, part := zeros(), weight/floats.Sum(w.weights[:clients])
		for j := range size {
			c.curve[j], c.bend[j] = math.Exp(min(4, skew*w.random.NormFloat64()-float64(j)/2)), bend*w.random.Float64()
			c.slope[j] = uneven * w.random.NormFloat64()
		}
		floats.AddScaled(w.mean.curve, part, c.curve)
		floats.AddScaled(w.mean.bend, part, c.bend)
		floats.AddScaled(w.mean.slope, part, c.slope)
		w.clients = append(w.clients, c)
	}
	for _, c := range w.clients {
		floats.Sub(c.slope, w.mean.slope)
	}
	clear(w.mean.slope)
}

func (w *world) gap() (gap float64) {
	for j, x := range w.Model() {
		t := x - w.minimum[j]
		gap += t * t * (w.mean.curve[j]/2 + w.mean.bend[j]/(1+math.Hypot(1, t)))
	}
	return gap
}

// answer is a loss's gradient at parameters as old as the settings allow, plus a push, as the wire would carry it.
func (w *world) answer(loss convexLoss, push []float64) robustgd.Gradient {
	age := w.random.IntN(min(int(w.settings.MaxStaleness)+1, len(w.history)))
	exact := loss.gradient(w.history[len(w.history)-1-age], w.minimum)
	if push != nil {
		floats.Add(exact, push)
	}
	g := robustgd.Gradient{Round: w.Round() - uint64(age), Values: make([]float32, len(exact)), Coarse: w.coarse}
	simd.Narrow(g.Values, exact)
	for j, v := range g.Values {
		if w.coarse {
			g.Values[j] = math.Float32frombits((math.Float32bits(v) + 0x8000) &^ 0xffff)
		}
	}
	return g
}

// outwards returns a corruption of the given q-norm that drives the model away from the minimum.
func (w *world) outwards(length float64) []float64 {
	push := floats.SubTo(slices.Clone(w.minimum), w.minimum, w.Model())
	floats.AddConst(1e-12, push)
	floats.Scale(length/floats.Norm(push, w.Plan().Budget.Q), push)
	return push
}

// spend returns the most that the budget allows in this step, unless the adversary waits.
func (w *world) spend() float64 {
	budget := w.Plan().Budget
	limit := 0.999 * budget.Scale * budget.Growth(w.Status().Steps+1)
	if w.random.Float64() < w.patience {
		return 0
	}
	amount := limit
	if !math.IsInf(budget.P, 0) {
		amount *= math.Pow(max(0, 1-math.Pow(w.spent/limit, budget.P)), 1/budget.P)
	}
	w.spent = pnorm.Accumulate(w.spent, 1, amount, budget.P)
	return amount
}

func (w *world) play() {
	w.history = append(w.history, slices.Clone(w.Params()))
	gradients := w.named(make([][]float32, w.settings.Clients)...)
	for i, named := range gradients {
		loss, push := w.mean, []float64(nil)
		switch {
		case i >= len(w.clients):
			push = w.outwards(pick(w.random, 0, 0.01, 1, 100))
		case i == 0 && w.budgeted:
			loss, push = w.clients[i], w.outwards(w.spend())
			for j := range push {
				if noise := w.settings.Optimizer.Noise; noise != nil {
					push[j] += *noise * w.random.NormFloat64()
				}
			}
			floats.Scale(floats.Sum(w.weights)/w.weights[0], push)
		default:
			loss = w.clients[i]
		}
		gradients[i] = w.answer(loss, push)
		gradients[i].Client, gradients[i].Examples = named.Client, w.claims[i]
	}
	absent := w.patchy && w.random.IntN(10) == 0
	if absent && !w.budgeted && len(gradients) > w.Plan().Round.MinClients {
		gradients = gradients[1:]
	}
	if w.settings.Reference != "" && !absent {
		gradients = append(gradients, w.answer(w.mean, nil))
		gradients[len(gradients)-1].Client = w.settings.Reference
	}
	w.send(gradients)
}

func TestNoBoundIsEverBelowTheTrueGap(t *testing.T) {
	worlds := uint64(1000)
	if testing.Short() {
		worlds /= 10
	}
	const rounds = 100
	numbers, closest := map[string]uint64{}, map[string]float64{}
	for seed := range worlds {
		w := newWorld(t, seed)
		for round := range rounds {
			w.play()
			switch w.random.IntN(60) {
			case 0:
				w.restart()
			case 1:
				w.ResetBudget()
			}
			bounds, gap := w.Bounds(), w.gap()
			if !w.budgeted || w.settings.Reference != "" {
				check(t, seed, round, "observed", bounds.Observed, bounds.ObservedReason, gap, numbers, closest)
			}
			check(t, seed, round, "declared", bounds.Declared, bounds.DeclaredReason, gap, numbers, closest)
		}
	}
	// Bounds that were always absent, or always far too high, would pass the rest.
	for _, name := range []string{"declared", "observed"} {
		t.Logf("%s: a number in %d rounds, and the gap reached %.6f of it", name, numbers[name], closest[name])
		if numbers[name] < worlds*rounds/4 || closest[name] < 0.9 {
			t.Errorf("the %s bound says too little", name)
		}
	}
}

func check(t *testing.T, seed uint64, round int, name string, bound float64, reason string, gap float64, numbers map[string]uint64, closest map[string]float64) {
	switch {
	case math.IsNaN(bound) != (reason != ""):
		t.Fatalf("seed %d, round %d: %s is %v with the reason %q", seed, round, name, bound, reason)
	case bound < gap:
		t.Fatalf("seed %d, round %d: %s is %v, below the gap of %v", seed, round, name, bound, gap)
	case strings.Contains(reason, "is wrong"):
		t.Fatalf("seed %d, round %d: %s calls true premises wrong", seed, round, name)
	case bound > 0:
		numbers[name]++
		closest[name] = max(closest[name], gap/bound)
	}
}
