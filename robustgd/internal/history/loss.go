package history

import (
	"math"

	"github.com/robustgd/robustgd/robustgd/internal/rank"
)

const (
	lossRate = 0.1 // the newest round's part in the running loss, which at first follows faster

	// The loss has levelled off once it has been below its first value for levelAfter rounds or more, and
	// its average over those rounds is above its present value by less than this part of the whole fall.
	levelled   = 0.25
	levelAfter = 8

	// affordable is the part of that fall which a probation may undo.
	affordable = 0.1
)

// Loss follows the median of the losses that the clients report.
type Loss struct {
	_       struct{} `cbor:",toarray"`
	Count   uint64   // rounds that had one
	First   float64
	Recent  float64 // running mean
	Noise   float64 // running mean of the distance from Recent
	Best    float64 // the least that Recent has been, since the probations began
	Below   uint64  // rounds since Recent was last as high as First
	Average float64 // of Recent, in those rounds
}

// followLoss leaves out a round in which the liars could be half of those who report a loss.
// The next judgement then allows no probation, or a liar could hide its harm by reporting none.
func (h *History) followLoss() {
	losses := h.figures[:0]
	for _, s := range h.samples {
		if math.Abs(s.loss) <= math.MaxFloat32 {
			losses = append(losses, s.loss)
		}
	}
	h.figures = losses
	if len(losses) <= 2*h.liarsAmong(len(h.samples)) {
		h.state.BlindUntil = h.state.Rounds + judgeEvery
		return
	}
	h.state.Loss.add(rank.Median(losses))
}

func (l *Loss) add(loss float64) {
	if l.Count == 0 {
		*l = lossFrom(loss)
		return
	}
	l.Count++
	l.Noise += lossRate * (math.Abs(loss-l.Recent) - l.Noise)
	l.Recent += min(1, max(lossRate, 4/float64(l.Count))) * (loss - l.Recent)
	l.Best = min(l.Best, l.Recent)
	l.Below++
	if l.Recent >= l.First {
		l.Below = 1
	}
	l.Average += (l.Recent - l.Average) / float64(l.Below)
}

func lossFrom(first float64) Loss { return Loss{Count: 1, First: first, Recent: first, Best: first} }

// isReported is false if the clients send no loss, or always the same.
func (l *Loss) isReported() bool { return l.Count > 0 && l.Noise > 0 }

func (l *Loss) hasLevelled() bool {
	fall := l.First - l.Recent
	return fall > 0 && l.Below >= levelAfter && l.Average-l.Recent < levelled*fall
}

func (l *Loss) hasRisen() bool { return l.Recent > l.Best+affordable*(l.First-l.Best)+l.Noise }
