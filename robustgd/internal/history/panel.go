package history

import (
	"math"
	"slices"

	"github.com/tphakala/simd/f32"
	"github.com/tphakala/simd/f64"
)

const (
	maxPanel  = 40 // clients that are compared with each other; the cost grows with the cube
	hullSteps = 30
	ridgePart = 0.03 // of the units' mean square, added to each one's so that no mixture reproduces it exactly

	sameDirection = 1e-9 // units with a smaller squared distance differ only by rounding
)

type (
	vector = [maxPanel]float64
	matrix = [maxPanel]vector
)

// panel scores how badly the other clients' directions reproduce that of each client's group: itself and those most like it.
// An honest gradient is a mixture of what the kinds of data in the fleet call for, so it is close to a mixture of its peers'.
// Groups are scored, since liars would otherwise vouch for each other.
type panel struct {
	n, groupSize, expected int
	units                  [maxPanel]Floats
	average                Floats
	gram                   matrix // of the units less their average
	precision              matrix
	block                  matrix
	groups                 [maxPanel][maxPanel]int // by client: all clients, nearest first
	affine, convex         vector
	noise                  vector // the part of each unit's square that is only its client's noise

	withGap, withGroup vector // for convexScore
}

func newPanel(width int) *panel {
	p := &panel{average: make(Floats, width)}
	for i := range p.units {
		p.units[i] = make(Floats, width)
	}
	return p
}

// score returns how many times worse each member's group scores than the worst that is sure to be honest, if the liars
// are no more than a group, and about as many as expected. That is 1 or less for the rest. It also returns the groups' widths.
func (p *panel) score(members []*Record, groupSize, expected int) (excess, widths vector) {
	p.n, p.groupSize, p.expected = len(members), groupSize, expected
	meanSquare := p.compare(members)
	for i := range p.n {
		p.sortNeighbours(i)
	}
	widths = p.widths()
	if meanSquare < sameDirection {
		return excess, widths
	}
	ridge := ridgePart * meanSquare
	for i := range p.n {
		p.gram[i][i] += ridge
	}
	p.invert(ridge)
	for i := range p.n {
		group := p.groups[i][:groupSize]
		p.affine[i], p.convex[i] = p.affineScore(group), p.convexScore(group)
	}
	affine, convex := p.usual(p.affine, groupSize), p.usual(p.convex, groupSize)
	size := float64(groupSize)
	for i := range p.n {
		noise := p.noiseOf(p.groups[i][:groupSize])
		p.affine[i], p.convex[i] = p.affine[i]-noise, p.convex[i]-noise/(size*size)
	}
	alone := p.scoreAlone()
	p.scoreStrangers()
	for i := range p.n {
		a, c := max(0, p.affine[i]/affine), max(0, p.convex[i]/convex)
		excess[i] = max(a*a, c*c*c*c, alone[i])
	}
	return excess, widths
}

// widths returns the sum of the squared distances from each client to the rest of its group, as a part of the least
// that is left without the liars and one client that they copy. They are all 1 if that is nothing,
// or if the groups are pairs, which are often close by chance.
func (p *panel) widths() (widths vector) {
	for i := range p.n {
		for _, j := range p.groups[i][:p.groupSize] {
			widths[i] += p.gram[i][i] + p.gram[j][j] - 2*p.gram[i][j]
		}
	}
	honest := p.usual(widths, p.n-2-p.groupSize)
	for i := range p.n {
		widths[i] /= honest
		if honest < sameDirection || p.groupSize < 3 {
			widths[i] = 1
		}
	}
	return widths
}

// scoreAlone returns each client's excess as a group of one, for liars who each go their own way. None is above that of
// the last of the expected liars, since one or two honest clients often have data that nobody else has.
func (p *panel) scoreAlone() (excess vector) {
	const leeway, power = 1.2, 1.5
	for i := range p.n {
		excess[i] = 1 / p.precision[i][i]
	}
	usual := leeway * p.usual(excess, p.groupSize)
	for i := range p.n {
		excess[i] -= p.noise[i]
	}
	last := p.usual(excess, max(1, p.expected-1))
	for i := range p.n {
		excess[i] = math.Pow(max(0, min(excess[i], last)/usual), power)
	}
	return excess
}

func (p *panel) noiseOf(group []int) (sum float64) {
	for _, i := range group {
		sum += p.noise[i]
	}
	return sum
}

// compare sets the Gram matrix, and returns the mean of its diagonal.
func (p *panel) compare(members []*Record) (meanSquare float64) {
	clear(p.average)
	for i, r := range members {
		f32.AddScaled(p.average, 1/float32(p.n), r.direction(p.units[i]))
		noise := r.Deviation / max(r.length(), math.SmallestNonzeroFloat32)
		p.noise[i] = min(1, max(meanRate/2, 1/float64(r.Count))*noise*noise)
	}
	for i, unit := range p.units[:p.n] {
		f32.Sub(unit, unit, p.average)
		for j, other := range p.units[:i+1] {
			dot := float64(f32.DotProduct(unit, other))
			p.gram[i][j], p.gram[j][i] = dot, dot
		}
		meanSquare += p.gram[i][i] / float64(p.n)
	}
	return meanSquare
}

func (p *panel) sortNeighbours(i int) {
	var apart vector
	order := p.groups[i][:p.n]
	for j := range order {
		order[j], apart[j] = j, p.gram[j][j]-2*p.gram[i][j]
	}
	apart[i] = math.Inf(-1)
	for k := range p.groupSize { // only the first few matter
		nearest, least := order[k], apart[k]
		for j := k + 1; j < len(order); j++ {
			if apart[j] < least {
				order[j], apart[j], nearest, least = nearest, least, order[j], apart[j]
			}
		}
		order[k] = nearest
	}
}

// invert sets precision to the inverse of the Gram matrix among the mixtures whose shares add up to 0, by Gauss-Jordan
// elimination. The ridge makes it positive definite, so no pivots need choosing.
func (p *panel) invert(ridge float64) {
	n, m := p.n, &p.precision
	copy(m[:n], p.gram[:n])
	for j := range n {
		row, pivot := m[j][:n], m[j][j]
		row[j] = 1
		f64.Scale(row, row, 1/pivot)
		for i := range n {
			if factor := m[i][j]; i != j {
				m[i][j] = 0
				f64.AddScaled(m[i][:n], -factor, row)
			}
		}
	}
	// The units add up to 0, so (1, 1, ...) is an eigenvector, with the ridge as its value.
	for i := range n {
		f64.AddScalar(m[i][:n], m[i][:n], -1/(ridge*float64(n)))
	}
}

// affineScore is the squared distance from the group's sum to the nearest mixture of the others, negative shares allowed.
func (p *panel) affineScore(group []int) (score float64) {
	var target vector
	for a, i := range group {
		target[a] = 1
		for b, j := range group {
			p.block[a][b] = p.precision[i][j]
		}
	}
	for a := range group {
		score += eliminate(&p.block, target[:len(group)], a)
	}
	return score
}

// eliminate takes one step of Gaussian elimination on m·x = target, and returns what it adds to target·x.
func eliminate(m *matrix, target []float64, pivot int) (gain float64) {
	row, value := m[pivot][:len(target)], target[pivot]
	for i := range target {
		if i != pivot {
			factor := m[i][pivot] / row[pivot]
			target[i] -= factor * value
			for j, x := range row {
				m[i][j] -= factor * x
			}
		}
	}
	gain = value * value / row[pivot]
	target[pivot] = 0
	clear(row)
	return gain
}

// scoreStrangers grows one more group, greedily, for liars who do not resemble each other. It raises the affine scores
// of its members to the group's, and uses up the precision matrix.
func (p *panel) scoreStrangers() {
	var target vector
	var group [maxPanel]int
	for i := range p.n {
		target[i] = 1
	}
	var score float64
	for k := range p.groupSize {
		best := -1.0
		for j, t := range target[:p.n] {
			if diagonal := p.precision[j][j]; diagonal > 0 && t*t/diagonal > best {
				group[k], best = j, t*t/diagonal
			}
		}
		score += eliminate(&p.precision, target[:p.n], group[k])
	}
	for _, i := range group[:p.groupSize] {
		p.affine[i] = max(p.affine[i], score-p.noiseOf(group[:p.groupSize]))
	}
}

// convexScore is the squared distance from the group's mean to the convex hull of the others, by Frank-Wolfe steps.
func (p *panel) convexScore(group []int) float64 {
	// gap is a mixture of the others less the group's mean. These hold the inner products of gap, and of that mean, with each unit.
	withGap, withGroup := &p.withGap, &p.withGroup
	*withGap, *withGroup = vector{}, vector{}
	var barred vector
	n, size := p.n, float64(len(group))
	for _, i := range group {
		f64.AddScaled(withGroup[:n], 1/size, p.gram[i][:n])
		barred[i] = math.Inf(1)
	}
	meanOverGroup := func(v *vector) (sum float64) {
		for _, i := range group {
			sum += v[i]
		}
		return sum / size
	}
	groupSquare := meanOverGroup(withGroup)
	for j := range n {
		if barred[j] == 0 {
			f64.AddScaled(withGap[:n], 1/(float64(n)-size), p.gram[j][:n])
		}
	}
	f64.Sub(withGap[:n], withGap[:n], withGroup[:n])
	square := (f64.Sum(withGap[:n])-size*meanOverGroup(withGap))/(float64(n)-size) - meanOverGroup(withGap)

	for range hullSteps {
		corner, least := 0, math.Inf(1)
		for j, x := range withGap[:n] {
			if x+barred[j] < least {
				corner, least = j, x
			}
		}
		across := least - meanOverGroup(withGap) // gap's inner product with the corner's own gap
		cornerSquare := p.gram[corner][corner] - 2*withGroup[corner] + groupSquare
		step := min(1, (square-across)/(square-2*across+cornerSquare))
		if !(step > 0) {
			break
		}
		square = (1-step)*(1-step)*square + 2*step*(1-step)*across + step*step*cornerSquare
		for j, x := range p.gram[corner][:n] {
			withGap[j] += step * (x - withGroup[j] - withGap[j])
		}
	}
	return square
}

// usual is the largest of the scores once the given number of highest are left out.
func (p *panel) usual(scores vector, without int) float64 {
	slices.Sort(scores[:p.n])
	return scores[p.n-1-without]
}
