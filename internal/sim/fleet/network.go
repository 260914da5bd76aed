package fleet

import (
	"math"
	"math/rand/v2"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/sim/classify"
	"github.com/robustgd/robustgd/internal/simd"
)

// network is a layer of rectified units below a softmax classifier. Its parameters are each unit's weights
// and bias, and then the classifier's.
type network struct {
	data   classify.Dataset
	hidden int
	ridge  float64
}

func (n network) lowerSize() int { return n.hidden * (n.data.Features + 1) }

func (n network) Size() int { return n.lowerSize() + n.data.Classes*(n.hidden+1) }

func (n network) unit(params []float32, u int) (weights []float32, bias *float32) {
	row := params[u*(n.data.Features+1):]
	return row[:n.data.Features], &row[n.data.Features]
}

func (n network) start(random *rand.Rand) []float64 {
	start := make([]float64, n.Size())
	for j := range start {
		inputs := n.hidden
		if j < n.lowerSize() {
			inputs = n.data.Features
		}
		start[j] = random.NormFloat64() / math.Sqrt(float64(inputs))
	}
	return start
}

// top is the classifier, with the hidden layer's outputs for the batch as its examples.
func (n network) top(params []float32, batch []int) classify.Softmax {
	outputs := classify.Dataset{Features: n.hidden, Classes: n.data.Classes, Values: make([]float32, 0, n.hidden*len(batch)), Labels: make([]int, len(batch))}
	for k, i := range batch {
		outputs.Labels[k] = n.data.Labels[i]
		for u := range n.hidden {
			weights, bias := n.unit(params, u)
			outputs.Values = append(outputs.Values, max(0, f32.DotProduct(weights, n.data.Example(i))+*bias))
		}
	}
	return classify.Softmax{Data: outputs}
}

func (n network) Gradient(dst, params []float32, batch []int) (loss float64) {
	top, upper, share := n.top(params, batch), params[n.lowerSize():], 1/float32(len(batch))
	f32.Scale(dst, params, float32(n.ridge))
	one, back := make([]float32, len(upper)), make([]float32, n.hidden)
	for k, i := range batch {
		loss += float64(share) * top.Gradient(one, upper, []int{k})
		f32.AddScaled(dst[n.lowerSize():], share, one)
		// The gradient of one example's biases is its error in each class.
		clear(back)
		for c, residual := range one[n.data.Classes*n.hidden:] {
			f32.AddScaled(back, share*residual, upper[c*n.hidden:][:n.hidden])
		}
		for u, output := range top.Data.Example(k) {
			if output > 0 {
				weights, bias := n.unit(dst, u)
				f32.AddScaled(weights, back[u], n.data.Example(i))
				*bias += back[u]
			}
		}
	}
	return loss + n.ridge/2*simd.Dot(params, params)
}

func (n network) Accuracy(params []float32) float64 {
	return n.top(params, n.data.All()).Accuracy(params[n.lowerSize():])
}
