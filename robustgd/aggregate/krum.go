package aggregate

// krum scores each row by its squared distances to its n − f − 2 nearest others (Blanchard et al. 2017).
// Krum returns the row with the lowest score, and multi-Krum the mean of the n − f lowest.
type krum struct {
	pairs           *pairs
	mean            *trimmedMean
	tolerate        int
	multi           bool
	scores, scratch []float64
	chosen          [][]float32
}

func newKrum(b *builder, multi bool) *krum {
	return &krum{
		pairs:    newPairs(b, b.inputs),
		mean:     newTrimmedMean(b, 0, false),
		tolerate: b.Tolerate,
		multi:    multi,
		scores:   reserve[float64](b, b.inputs),
		scratch:  reserve[float64](b, b.inputs),
		chosen:   reserve[[]float32](b, b.inputs),
	}
}

// scoredRows is how many of n rows count towards a score: the neighbours, and the row itself.
func scoredRows(n, f int) int { return max(1, n-f-2) + 1 }

func (k *krum) combine(dst []float64, rows [][]float32, _ []float32) error {
	k.scores = k.scores[:len(rows)]
	if err := k.pairs.rank(rows, k); err != nil {
		return err
	}
	best, chosen := k.best(), k.chosen[:0]
	for i, score := range k.scores {
		if best.admits(score) {
			chosen = append(chosen, rows[i])
		}
	}
	return k.mean.combine(dst, chosen, nil)
}

// best marks off the scores of the rows that are chosen.
func (k *krum) best() cutoff {
	if k.multi {
		return smallest(k.scores, k.scratch, len(k.scores)-k.tolerate)
	}
	return smallest(k.scores, k.scratch, 1)
}

// do scores row i.
func (k *krum) do(i, worker int) bool {
	distances, near := k.pairs.nearest(i, scoredRows(len(k.scores), k.tolerate), worker)
	score := float64(near.ties) * near.limit
	for _, distance := range distances {
		score += float64(count(distance < near.limit)) * distance
	}
	k.scores[i] = score
	return true
}
