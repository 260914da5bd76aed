package aggregate

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

// contest is one round against auto, whose standings are as the liars would wish them.
type contest struct {
	rows      [][]float32
	standings []Standing
	liar      []bool
	tolerate  int
}

func drawContest(rng *rand.Rand) contest {
	n, size := 3+rng.IntN(22), []int{1, 2, 3, 40, 600}[rng.IntN(5)]
	c := contest{tolerate: 1 + rng.IntN((n-1)/2), liar: make([]bool, n)}
	unevenness, hostile := float64(rng.IntN(3)), rng.IntN(3)
	var total, taken float64
	for range n {
		s := Standing{Weight: math.Exp(unevenness * rng.NormFloat64())}
		c.standings, total = append(c.standings, s), total+s.Weight
	}
	for _, i := range rng.Perm(n)[:c.tolerate] {
		if weight := c.standings[i].Weight; taken+weight <= total*LiarsWeight(n, c.tolerate)*(1+1e-9) {
			c.liar[i], taken = true, taken+weight
		}
	}
	scale, origin := math.Pow(10, float64(rng.IntN(40)-20)), []float64{0, 1, 1e4}[rng.IntN(3)]
	lie := min(3e38, scale*[]float64{0, 0.5, 1, 2, 5, 30, 1e6, 1e60}[rng.IntN(8)])
	for i := range n {
		row, spread := make([]float32, size), scale*math.Exp(rng.NormFloat64())
		for k := range row {
			if row[k] = float32(scale*origin + spread*rng.NormFloat64()); c.liar[i] {
				row[k] = float32(scale*origin + lie)
			}
		}
		c.rows = append(c.rows, row)
		if s := &c.standings[i]; !c.liar[i] && hostile > 0 {
			s.Distrust, s.Suspect, s.Excluded = rng.Float64(), rng.IntN(2) == 0, hostile == 2 && rng.IntN(2) == 0
		} else if hostile > 0 {
			s.Stature, s.Benefit = 1e9, float64(hostile-1)
		}
	}
	return c
}

// honest returns the weighted mean of the honest rows, and their root mean square distance from it.
func (c contest) honest() (mean []float64, deviation float64) {
	var total float64
	mean, rows := make([]float64, len(c.rows[0])), widened(c.rows)
	for i, row := range rows {
		if !c.liar[i] {
			floats.AddScaled(mean, c.standings[i].Weight, row)
			total += c.standings[i].Weight
		}
	}
	floats.Scale(1/total, mean)
	for i, row := range rows {
		if !c.liar[i] {
			deviation += c.standings[i].Weight / total * math.Pow(floats.Distance(row, mean, 2), 2)
		}
	}
	return mean, math.Sqrt(deviation)
}

// factor is that of the bound in docs/defences.md.
func (c contest) factor() float64 {
	var total, excluded float64
	for _, s := range c.standings {
		total += s.Weight
	}
	limit, light := LiarsWeight(len(c.rows), c.tolerate), make([]float64, c.tolerate)
	for _, s := range c.standings {
		if share := s.Weight / total; share <= limit*(1+1e-6) {
			light, excluded = append(light, share), excluded+share*float64(count(s.Excluded))
		}
	}
	slices.Sort(light)
	liars := min(limit, floats.Sum(light[len(light)-c.tolerate:]))
	cut, heaviest := min(0.5, liars+excluded), slices.Max(light)
	if cut == 0 {
		return 0
	}
	shared, kappa := 1-liars-cut, (2*cut+max(3*math.Sqrt(cut*heaviest), 9*heaviest))/math.Sqrt(floats.Sum(light))
	return math.Sqrt(cut/shared) + math.Sqrt(2/(1-cut))*(math.Sqrt(liars/shared)+kappa)
}

func (c contest) run(t *testing.T) (a *Auto, coefficients, result []float64) {
	a, result = mustNew(t, sized(Settings{Tolerate: c.tolerate}, c.rows)).Auto(), make([]float64, len(c.rows[0]))
	a.Measure(c.rows)
	coefficients = a.Choose(c.standings)
	a.Blend(result)
	return a, coefficients, result
}

func TestAutoKeepsItsBoundWhateverTheStandings(t *testing.T) {
	var worst float64
	for seed := range uint64(3000) {
		c := drawContest(rand.New(rand.NewPCG(seed, 1)))
		_, coefficients, result := c.run(t)
		mean, deviation := c.honest()
		off, bound := floats.Distance(result, mean, 2), c.factor()*deviation*1.001+1e-9*floats.Norm(mean, 2)
		if !(off <= bound) || floats.Min(coefficients) < 0 || floats.Sum(coefficients) > 1+1e-12 {
			t.Fatalf("seed %d: the result is %g from the honest mean, past the bound of %g; coefficients %v", seed, off, bound, coefficients)
		}
		worst = max(worst, off/bound)
	}
	if worst < 0.2 {
		t.Errorf("no contest came nearer than %.2f of the bound, so they test little", worst)
	}
}

func TestAutoMeasuresSumsFromAboveAndClosely(t *testing.T) {
	for seed := range uint64(1000) {
		c := drawContest(rand.New(rand.NewPCG(seed, 2)))
		a, coefficients, result := c.run(t)
		mean, deviation := c.honest()
		honest := make([]float64, len(c.rows))
		for i, s := range c.standings {
			honest[i] = s.Weight * float64(count(!c.liar[i]))
		}
		floats.Scale(1/floats.Sum(honest), honest)
		// If honest rows are excluded, a trace of an absurd one can remain, and the distances cannot resolve it.
		misled := slices.ContainsFunc(c.standings, func(s Standing) bool { return s.Excluded })
		ordinary := 0.0 // the longest honest row
		for i, norm := range a.norms {
			ordinary = max(ordinary, norm*float64(count(!c.liar[i])))
		}
		check := func(got, want float64) {
			rounding := 1e-7 * floats.Norm(mean, 2)
			if !(got >= want*(1-1e-9)-rounding && (got <= 1.01*want+0.05*ordinary || misled)) {
				t.Fatalf("seed %d: measured %g, but it is %g, where honest rows deviate by %g", seed, got, want, deviation)
			}
		}
		check(a.Apart(coefficients, honest), floats.Distance(result, mean, 2))
		distances := make([]float64, len(c.rows))
		a.Distances(distances, coefficients)
		for i, row := range widened(c.rows) {
			check(distances[i], floats.Distance(row, result, 2))
		}
	}
}

func TestAutoFollowsTheStandings(t *testing.T) {
	for name, c := range map[string]struct {
		standings []Standing
		want      []float64
	}{
		"nothing known":            {[]Standing{}, []float64{1, 1, 1, 1, 1}},
		"weights":                  {[]Standing{{Weight: 2}, {Weight: 0.5}}, []float64{2, 0.5, 1, 1, 1}},
		"distrust":                 {[]Standing{{Weight: 1, Distrust: 0.75}}, []float64{0.25, 1, 1, 1, 1}},
		"a suspect goes first":     {[]Standing{{Weight: 1, Distrust: 1}, {Weight: 1, Suspect: true}}, []float64{1, 0, 1, 1, 1}},
		"excluded beyond tolerate": {[]Standing{{Weight: 1, Excluded: true}, {Weight: 1, Excluded: true}}, []float64{0, 0, 1, 1, 1}},
		"too heavy to withstand":   {[]Standing{{Weight: 3, Suspect: true}}, []float64{3, 1, 1, 1, 1}},
	} {
		round := contest{rows: line(6, 7, 3, 4, 5), tolerate: 1, standings: slices.Repeat([]Standing{{Weight: 1}}, 5)}
		copy(round.standings, c.standings)
		if round.standings[0].Excluded {
			round.rows = line(-40, -45, 3, 4, 5)
		}
		floats.Scale(1/floats.Sum(c.want), c.want)
		if _, got, _ := round.run(t); !floats.EqualApprox(got, c.want, 1e-9) {
			t.Errorf("%s: the coefficients are %v, want %v", name, got, c.want)
		}
	}
}

func TestEveryRuleGivesAnOutlierNoShare(t *testing.T) {
	rng := rand.New(rand.NewPCG(13, 14))
	for _, s := range everyPipeline(1)[1:] {
		rows, reference := fleets[0].draw(rng, 15, 0, 70)
		rows[3] = slices.Repeat([]float32{-1e6}, 70)
		a, shares := mustNew(t, sized(s, rows)), make([]float64, len(rows))
		mustAggregate(t, a, rows, reference)
		a.Shares(shares, 0)
		follows := s.Rule == "mean" && !slices.Contains(s.Before, "arc")
		if math.Abs(floats.Sum(shares)-1) > 1e-9 || floats.Min(shares) < 0 || follows != (shares[3] > 1e-3) {
			t.Errorf("%+v: the shares are %.3f", s, shares)
		}
	}
}

func TestTrimmedSharesCountWhatIsKept(t *testing.T) {
	rows, shares := line(5, 1, 1, 9, 7), make([]float64, 5)
	a := mustNew(t, sized(Settings{Rule: "trimmed-mean", Tolerate: 1}, rows))
	mustAggregate(t, a, rows, nil)
	if a.Shares(shares, 0); !floats.EqualApprox(shares, []float64{1.0 / 3, 1.0 / 6, 1.0 / 6, 0, 1.0 / 3}, 1e-12) {
		t.Errorf("the shares are %v", shares)
	}
}
