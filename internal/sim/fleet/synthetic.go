package fleet

import (
	"math"
	"math/rand/v2"

	"github.com/tphakala/simd/f32"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/internal/simd"
)

// Kinds of [Synthetic] task.
const (
	Quadratic  = "quadratic"  // find the mean of the data; accuracy is the share of the first squared error that is gone
	Regression = "regression" // least squares; accuracy is the share of variance explained
	Logistic   = "logistic"   // two labels
)

const (
	clusters     = 10
	tapeLength   = 1 << 16
	testExamples = 400
	targetNoise  = 0.1
)

// Synthetic is a task of any size, on endless examples from ten Gaussian clusters that stand for classes.
// Under drift, the clusters move.
type Synthetic struct {
	Kind   string
	Values int // in the model
}

// Size implements [Task].
func (t Synthetic) Size() int { return t.Values }

type syntheticProblem struct {
	kind      string
	ends      [2][clusters][]float32 // each centre turns in the plane of its two ends
	centres   [clusters][]float32
	drift     float64   // that centres stands at
	tape      []float32 // an example's noise is a stretch of this, which costs no random numbers
	curvature []float32
	mixtures  []distuv.Categorical
	example   []float32
}

// Deal implements [Task].
func (t Synthetic) Deal(s Scenario, random *rand.Rand) (Problem, error) {
	switch {
	case t.Kind != Quadratic && t.Kind != Regression && t.Kind != Logistic:
		return nil, setting.Errorf("task", "must be %s, %s or %s, not %q", Quadratic, Regression, Logistic, t.Kind)
	case s.Batch == 0 && t.Kind != Quadratic:
		return nil, setting.Errorf("batch", "cannot be 0 for the %s task, whose examples never end", t.Kind)
	}
	normal := func(n int, length float64) []float32 {
		v := make([]float32, n)
		addNoise(v, length/math.Sqrt(float64(t.Values)), random)
		return v
	}
	direction := func(length float64) []float32 {
		v := normal(t.Values, 1)
		simd.Scale(v, v, length/simd.Norm(v))
		return v
	}
	p := &syntheticProblem{kind: t.Kind, drift: math.NaN(), tape: normal(t.Values+tapeLength, 0.6), example: make([]float32, t.Values)}
	for end := range p.ends {
		common, signal := direction(0.5), direction(1)
		for k := range clusters {
			centre := normal(t.Values, 0.4)
			f32.Add(centre, centre, common)
			f32.AddScaled(centre, float32(target(k)), signal)
			p.ends[end][k], p.centres[k] = centre, make([]float32, t.Values)
		}
	}
	for range t.Values {
		p.curvature = append(p.curvature, float32(math.Pow(10, -random.Float64())))
	}
	for device := range s.Devices {
		weights := make([]float64, clusters)
		for k := range weights {
			switch s.Partition {
			case Even:
				weights[k] = 1
			case Dirichlet:
				weights[k] = distuv.Gamma{Alpha: s.Alpha, Beta: 1, Src: random}.Rand() + math.SmallestNonzeroFloat32
			case OneClass:
				weights[device%clusters] = 1
			case TwoClasses:
				weights[device%clusters], weights[secondClass(device, clusters)] = 1, 1
			default:
				return nil, unknownPartition(s.Partition)
			}
		}
		p.mixtures = append(p.mixtures, distuv.NewCategorical(weights, random))
	}
	return p, nil
}

// target is what is to be predicted for a cluster, from −1 to 1. Flipping the label changes its sign.
func target(cluster int) float64 { return 2*float64(cluster)/(clusters-1) - 1 }

func addNoise(v []float32, deviation float64, random *rand.Rand) {
	for j := range v {
		v[j] += float32(deviation * random.NormFloat64())
	}
}

func (p *syntheticProblem) Start() []float64 { return nil }

func (p *syntheticProblem) moveTo(drift float64) {
	if drift == p.drift {
		return
	}
	p.drift = drift
	sin, cos := math.Sincos(drift * math.Pi / 2)
	for k, centre := range p.centres {
		f32.Scale(centre, p.ends[0][k], float32(cos))
		f32.AddScaled(centre, float32(sin), p.ends[1][k])
	}
}

// draw sets p.example to one of the cluster's, and returns its target.
func (p *syntheticProblem) draw(cluster int, random *rand.Rand) float64 {
	f32.Add(p.example, p.centres[cluster], p.tape[random.IntN(tapeLength):][:len(p.example)])
	if p.kind == Logistic {
		return math.Copysign(1, target(cluster))
	}
	return target(cluster) + targetNoise*random.NormFloat64()
}

func (p *syntheticProblem) Gradient(dst, params []float32, r Request) (loss float64) {
	p.moveTo(r.Drift)
	if p.kind == Quadratic {
		return p.quadraticGradient(dst, params, r)
	}
	clear(dst)
	for range r.Batch {
		y := p.draw(int(p.mixtures[r.Device].Rand()), r.Random)
		if r.FlipLabels {
			y = -y
		}
		score := simd.Dot(params, p.example)
		slope := score - y
		if p.kind == Logistic {
			slope = -y / (1 + math.Exp(min(y*score, 40))) // beyond 40 come subnormal numbers, which are very slow
			loss += max(-y*score, 0) + math.Log1p(math.Exp(-math.Abs(score)))
		} else {
			loss += slope * slope / 2
		}
		f32.AddScaled(dst, float32(slope/float64(r.Batch)), p.example)
	}
	return loss / float64(r.Batch)
}

func (p *syntheticProblem) quadraticGradient(dst, params []float32, r Request) float64 {
	copy(p.example, params)
	for k := range clusters {
		centre := p.centres[k]
		if r.FlipLabels {
			centre = p.centres[clusters-1-k]
		}
		f32.AddScaled(p.example, -float32(p.mixtures[r.Device].Prob(float64(k))), centre)
	}
	if r.Batch > 0 {
		f32.AddScaled(p.example, float32(1/math.Sqrt(float64(r.Batch))), p.tape[r.Random.IntN(tapeLength):][:len(dst)])
	}
	f32.Mul(dst, p.curvature, p.example)
	return simd.Dot(dst, p.example) / 2
}

func (p *syntheticProblem) Accuracy(params []float32, drift float64) float64 {
	p.moveTo(drift)
	var missed, total float64
	if p.kind == Quadratic {
		clear(p.example)
		for _, mixture := range p.mixtures {
			for k, centre := range p.centres {
				f32.AddScaled(p.example, float32(mixture.Prob(float64(k))/float64(len(p.mixtures))), centre)
			}
		}
		missed, total = math.Pow(simd.Distance(params, p.example), 2), simd.Dot(p.example, p.example)
		return max(0, 1-missed/total)
	}
	random := rand.New(rand.NewPCG(0, 0)) // the same test every time
	for i := range testExamples {
		y := p.draw(i%clusters, random)
		score := simd.Dot(params, p.example)
		total += y * y
		if p.kind == Regression {
			missed += (score - y) * (score - y)
		} else if score*y <= 0 {
			missed++
		}
	}
	return max(0, 1-missed/total)
}
