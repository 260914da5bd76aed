package robustgd

import (
	"math"

	"github.com/robustgd/robustgd/internal/codec"
	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/internal/simd"
)

const (
	noCompression = "none"
	publishedKey  = "published"
)

// resolveCompression returns the codec's name, or "" if there is none or the model is too small to gain by one.
func (s Settings) resolveCompression() (string, error) {
	switch {
	case s.Compression == "", s.Compression == noCompression:
		return "", nil
	case codec.Named(s.Compression) == nil:
		names := []string{noCompression}
		for _, c := range codec.All {
			names = append(names, c.Name)
		}
		return "", setting.Errorf("compression", "must be one of %q, not %q", names, s.Compression)
	case s.Size < codec.MinValues:
		return "", nil
	}
	return s.Compression, nil
}

// encoder returns that of a round's difference. Its Codec is nil without compression.
func (p Plan) encoder(round uint64) codec.Encoder {
	e := codec.Encoder{Codec: codec.Named(p.Compression), Round: round}
	for _, s := range p.Optimizer.Statistics {
		if s.Length > 0 {
			e.Exact = append(e.Exact, codec.Run{Offset: s.Offset, Length: s.Length})
		}
	}
	return e
}

// DifferenceSize is the number of bytes in a round's [Engine.Difference].
func (p Plan) DifferenceSize() int64 {
	if e := p.encoder(0); e.Codec != nil {
		return int64(e.Codec.Size(p.Round.Size, e.Exact))
	}
	return 0
}

// Difference returns the compressed payloads that lead from the last round's parameters to the open round's, and that
// never change. It is nil if the parameters must be sent whole.
func (e *Engine) Difference() [][]byte { return e.difference }

// publishStep is publish after a step. Under compression the parameters move towards the optimizer's point by what the
// codec can carry, and the next difference makes up for the rest (Gruntkowska et al. 2023).
func (e *Engine) publishStep() {
	if e.plan.Compression == "" || e.Finished() || e.guard.Shows() {
		e.publish()
		return
	}
	if e.difference = e.plan.encoder(e.progress.Round).Approach(e.params, e.optimizer.Query()); e.difference == nil {
		e.publish()
		return
	}
	e.measureGap()
}

func (e *Engine) measureGap() {
	e.gap = math.Sqrt(simd.SquaredDistanceTo(e.params, e.optimizer.Query()))
}

// restorePublished brings back the open round's parameters, if compression had set them apart from the optimizer's
// point. That holds even if it is now off, so that no round has two values.
func (e *Engine) restorePublished(saved []float64) {
	if len(saved) != len(e.packedParams) || e.Finished() {
		return
	}
	if values := unpack(saved, len(e.params)); simd.FirstNonFinite(values) < 0 {
		copy(e.params, values)
		e.measureGap()
	}
}

// unpack returns the float32 values that lie in a vector of the state, two in each number.
func unpack(vector []float64, size int) []float32 {
	return simd.Values[float32](simd.Bytes(vector))[:size]
}

// capCodecError limits a gradient's stated error to what a codec can lose, so that a liar gains little by overstating it.
func capCodecError(g *Gradient, norm float64) {
	if g.CodecError = min(g.CodecError, codec.MaxError*norm); !(g.CodecError > 0) {
		g.CodecError = 0
	}
}

// gapError bounds how far the gap between the parameters and the optimizer's point has moved the true gradient.
// It is 0 if smoothness is not declared.
func (p *pipeline) gapError() float64 {
	if !p.plan.Optimizer.Declared {
		return 0
	}
	return p.plan.Optimizer.L * p.gap
}
