package vectors_test

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/bound"
	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/pnorm"
	"github.com/robustgd/robustgd/internal/sim/papers"
	"github.com/robustgd/robustgd/robustgd/internal/evidence"
)

func problem(in values) bound.Problem {
	return bound.Problem{
		L: in.Float("L"), Mu: in.Float("mu"), G: in.Float("G"), Size: in.Int("d"), Sigma: in.Float("sigma"),
		P: in.Float("p"), ToEuclidean: in.Float("dq"),
	}
}

func advGD(in values, l, mu float64) optim.Plan {
	return must(optim.Settings{Smoothness: l, Convexity: mu, Omega: new(in.Float("omega")), Hold: int64(in.Int("hold"))}.Resolve())
}

func ahead(in values, gap float64) bound.Certificate {
	return must(bound.Follow(advGD(in, in.Float("L"), in.Float("mu")), problem(in))).Ahead(gap, uint64(in.Int("n")), 0)
}

func coefficients(f bound.Form) values { return values{"A": f.Constant, "B": f.Linear, "C": f.Square} }

var descentRunners = map[string]runner{
	"acc": func(in values) values {
		return values{"N": pnorm.Accumulate(in.Float("N"), in.Float("r"), in.Float("w"), in.Float("t"))}
	},
	"spent": func(in values) values {
		out, spent := values{}, 0.0
		for _, xi := range in.Matrix("xi") {
			var c float64
			for _, v := range xi {
				c = pnorm.Accumulate(c, 1, math.Abs(v), in.Float("q"))
			}
			spent = pnorm.Accumulate(spent, 1, c, in.Float("p"))
			collect(out, map[string]float64{"c": c, "spent": spent})
			out["dq"] = pnorm.ToEuclidean(len(xi), in.Float("q"))
		}
		return out
	},
	"schedule": func(in values) values {
		plan := advGD(in, in.Float("L"), in.Float("mu"))
		out := values{"n0": plan.Method.(optim.Schedule).Knee()}
		for _, k := range in.Vector("ks") {
			collect(out, map[string]float64{"eta": plan.StepSize(uint64(k))})
		}
		return out
	},
	"coefficients": func(in values) values { return coefficients(ahead(in, 1).Published.Form()) },
	"closed_form": func(in values) values {
		return coefficients(bound.ClosedForm(problem(in), in.Float("omega"), 1, uint64(in.Int("n"))))
	},
	"descent_certificate": func(in values) values {
		out, p, c := values{}, problem(in), bound.StartDescent(in.Float("gap0"))
		for k, eta := range in.Vector("eta") {
			c.Descend(p, eta, in.Vector("e")[k])
			collect(out, map[string]float64{
				"published": c.Published.Form().At(0), "energy": c.Energy.Form().At(0), "tight": c.Tight,
				"root": c.Root.Form(p).At(0), "tail": c.Tail(p, 0, in.Float("zeta")),
			})
		}
		return out
	},
	"descent_budget": func(in values) values {
		out, c := values{}, ahead(in, in.Float("gap0"))
		for name, form := range map[string]bound.Form{"published": c.Published.Form(), "energy": c.Energy.Form(), "root": c.Root.Form(problem(in))} {
			out[name], out["bmax_"+name] = form.At(in.Float("b")), form.MaxBudget(in.Float("target"))
		}
		return out
	},
	"clip": func(in values) values {
		g := in.Vector("g")
		scale := optim.ClipFactor(floats.Norm(g, 2), in.Float("tau"))
		floats.Scale(scale, g)
		return values{"scale": scale, "clipped": g}
	},
	"projected": projected,
	"start_gap": func(in values) values {
		p, g := problem(in), in.Vector("g")
		p.Size = len(g)
		return values{"gap0": p.StartGap(floats.Norm(g, 2), in.Float("e"), in.Float("zeta"))}
	},
	"evidence": func(in values) values {
		x, g := in.Matrix("x"), in.Matrix("g")
		out, proved, floor := values{"floor": []float64{0}}, 0.0, 0.0
		for k := 1; k < len(x); k++ {
			change, allowed := floats.Distance(g[k], g[k-1], 2), in.Float("L")*floats.Distance(x[k], x[k-1], 2)
			proved = evidence.ProvedByJump(change, allowed, proved)
			floor += proved
			collect(out, map[string]float64{"v": evidence.ProvedByJump(change, allowed, 0), "floor": floor})
		}
		return out
	},
}

// projected runs on a ball, which the optimizer keeps to itself, or on a box.
func projected(in values) values {
	bowl, centre := papers.Bowl(in.Vector("lam")), in.Vector("center")
	p := bound.Problem{L: floats.Max(bowl), Mu: floats.Min(bowl)}
	plan := advGD(in, p.L, p.Mu)
	plan.Radius = in.Float("radius")
	offset := func(x []float64) []float64 { return floats.SubTo(slices.Clone(x), x, centre) }
	step := func(o *optim.Optimizer, corruption []float64) {
		g := slices.Clone(centre)
		bowl.Gradient(g, offset(o.Query()))
		floats.Add(g, corruption)
		o.Step(g)
		for i, x := range o.Model() {
			if box := in.Float("box"); box > 0 {
				o.Model()[i] = min(max(x, -box), box)
			}
		}
	}

	clean := optim.New(optim.Plan{Method: optim.Constant{Momentum: optim.Tuning(optim.GD, p.L, p.Mu)}, Radius: plan.Radius}, in.Vector("x0"))
	for range 500 {
		step(clean, make([]float64, len(centre)))
	}
	gap := func(x []float64) float64 { return bowl.Value(offset(x)) - bowl.Value(offset(clean.Model())) }

	o := optim.New(plan, in.Vector("x0"))
	c, distance := bound.StartDescent(gap(o.Model())), floats.Distance(o.Model(), clean.Model(), 2)
	for _, xi := range in.Matrix("xi") {
		step(o, xi)
		c.Descend(p, o.Last().Eta, floats.Norm(xi, 2))
		distance = p.Distance(distance, o.Last().Eta, floats.Norm(xi, 2))
	}
	return values{
		"xstar": clean.Model(), "gap0": gap(in.Vector("x0")), "x": o.Model(), "gap": gap(o.Model()),
		"energy": c.Energy.Form().At(0), "distance_bound": distance,
	}
}
