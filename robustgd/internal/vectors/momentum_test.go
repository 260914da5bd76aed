package vectors_test

import (
	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/bound"
	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/risk"
	"github.com/robustgd/robustgd/internal/sim/papers"
	"github.com/robustgd/robustgd/robustgd/internal/vectors"
)

func momentum(in values) optim.Momentum {
	return optim.Momentum{Eta: in.Float("eta"), Beta: in.Float("beta"), Gamma: in.Float("gamma")}
}

func quadratic(in values) risk.Quadratic {
	return risk.Quadratic{Momentum: momentum(in), Spectrum: in.Vector("lam")}
}

func noise(in values) risk.Noise {
	return risk.Noise{Size: in.Int("d"), Sigma: in.Float("sigma"), Tail: in.Float("zeta")}
}

func family(in values) optim.Certified {
	c, _ := optim.Family(in.Float("L"), in.Float("mu"), in.Float("eta"), in.Float("psi"))
	return c
}

func member(c optim.Certified) values {
	return values{"eta": c.Eta, "psi": c.Psi, "vartheta": c.Vartheta, "beta": c.Beta, "gamma": c.Gamma, "rho2": c.Rho2(), "K": c.K, "floor": c.Floor()}
}

func onEnds(in values, m optim.Momentum) values {
	q := risk.Quadratic{Momentum: m, Spectrum: []float64{in.Float("mu"), in.Float("L")}}
	return values{"eta": m.Eta, "beta": m.Beta, "gamma": m.Gamma, "rho": q.Rate(), "u_min": q.LeastDamping()}
}

var momentumRunners = map[string]runner{
	"tuning": func(in values) values {
		names := map[string]string{"gd": optim.GD, "gd_fast": optim.FastGD, "hb": optim.HeavyBall, "agd": optim.AGD, "agd_quad": optim.QuadraticAGD, "tmm": optim.TMM}
		return onEnds(in, optim.Tuning(names[in.Text("method")], in.Float("L"), in.Float("mu")))
	},
	"iterate": func(in values) values {
		o, g := optim.New(optim.Plan{Method: optim.Constant{Momentum: momentum(in)}}, in.Vector("x0")), in.Vector("x0")
		for _, xi := range in.Matrix("xi") {
			papers.Bowl(in.Vector("lam")).Gradient(g, o.Query())
			floats.Add(g, xi)
			o.Step(g)
		}
		return values{"x": o.Model(), "next_query": o.Query()}
	},
	"cycle": func(in values) values {
		out, o := values{}, optim.New(optim.Plan{Method: optim.Constant{Momentum: momentum(in)}}, []float64{in.Float("x0")})
		for k := range in.Int("n") {
			o.Step([]float64{vectors.CycleGradient(o.Query()[0])})
			if k >= in.Int("n")-3 {
				collect(out, map[string]float64{"last3": o.Model()[0]})
			}
		}
		return out
	},
	"quadratic": func(in values) values {
		q := quadratic(in)
		out := values{"stable": q.Stable(), "rho": q.Rate(), "J": q.Amplification(), "hinf": q.Gain()}
		for _, lambda := range q.Spectrum {
			collect(out, map[string]float64{"u": q.Damping(lambda)})
		}
		return out
	},
	"moments": func(in values) values {
		mean, entropic := quadratic(in).After(in.Int("n"), in.Vector("z0"), in.Float("sigma"), in.Float("theta"))
		return values{"mean": mean, "risk": entropic}
	},
	"tradeoff": func(in values) values {
		// No stable step of gradient descent is both fast and quiet: Amplification/(1 − Rate²) ≥ Σ1/(8λ).
		q, limit := quadratic(in), 0.0
		for _, lambda := range q.Spectrum {
			limit += 1 / (8 * lambda)
		}
		return values{"lhs": q.Amplification() / (1 - q.Rate()*q.Rate()), "rhs": limit}
	},
	"risk": func(in values) values {
		q, n := quadratic(in), noise(in)
		evar, theta := q.EVaR(n.Sigma, n.Tail)
		return values{"risk": q.Entropic(n.Sigma, in.Float("theta")), "evar": evar, "theta_opt": theta, "evar_bound": q.EVaRBound(n.Sigma, n.Tail)}
	},
	"family": func(in values) values {
		out := member(family(in))
		_, out["admissible"] = optim.Family(in.Float("L"), in.Float("mu"), in.Float("eta"), in.Float("psi"))
		return out
	},
	"family_bounds": func(in values) values {
		c, n := family(in), noise(in)
		b := n.Published(c)
		return values{
			"v": b.V, "theta_u": b.MaxTheta, "rho_bar2": b.Rho2, "risk": b.Entropic, "first_branch": b.FirstBranch,
			"evar_published": b.EVaR, "mean": n.Mean(c.Floor()), "evar_sharp": n.EVaR(c.Floor()),
		}
	},
	"design_quadratic": func(in values) values {
		search := risk.PublishedQuadratic("ra-"+in.Text("method"), in.Float("L"), in.Float("mu"), in.Float("eps"))
		out := onEnds(in, search.Momentum)
		out["feasible"] = search.Feasible
		return out
	},
	"design_general": func(in values) values {
		n := noise(in)
		search := risk.PublishedGeneral("ra-"+in.Text("method"), in.Float("L"), in.Float("mu"), in.Float("eps"), n)
		c, _ := optim.Certify(in.Float("L"), in.Float("mu"), search.Momentum)
		out := member(c)
		n.Sigma = 1
		out["evar_published"] = n.Published(c).EVaR
		return out
	},
	"safe_design": func(in values) values {
		return member(optim.RiskAverse("ra-"+in.Text("method"), in.Float("L"), in.Float("mu"), in.Float("slack")))
	},
	"slack_for_target": func(in values) values {
		return values{"slack": noise(in).Slack(in.Float("L"), in.Float("mu"), in.Float("target"))}
	},
	"momentum_certificate": func(in values) values {
		out, p, c := values{}, problem(in), bound.StartMomentum(family(in), in.Float("gap0"), 0)
		for _, e := range in.Vector("e") {
			c.Accelerate(p, family(in), e)
			collect(out, map[string]float64{"root": c.Gap(p, 0), "tail": c.Tail(p, 0, in.Float("zeta"))})
		}
		return out
	},
	"momentum_budget": func(in values) values {
		p, c := problem(in), bound.StartMomentum(family(in), in.Float("gap0"), 0)
		for range in.Int("n") {
			c.Accelerate(p, family(in), 0)
		}
		return values{"root": c.Gap(p, in.Float("b")), "bmax": c.MaxBudget(p, in.Float("target")), "l2_gain": family(in).Gain()}
	},
}
