package vectors_test

import (
	"slices"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/sim/papers"
)

func attacked(in values, adversary string) papers.AdvGDRound {
	schedules := map[float64]string{0: optim.AdvGD, 1: "1/k", 2: "1/k^2", 0.5: "1/sqrt(k)"}
	history := must(papers.AdvGD{
		Function: in.Text("name"), Adversary: adversary, Schedule: schedules[in.Float("schedule")], Rounds: in.Int("n"),
		Scale: in.Float("s"), Exponent: in.Float("z"), Seed: papers.Stream(in.Int("key")), Jitter: in["budget_key"] != nil,
	}.Run(nil))
	return history[len(history)-1]
}

var experimentRunners = map[string]runner{
	"stream": func(in values) values {
		out, stream := values{}, papers.Stream(in.Float("key"))
		for i := range uint64(in.Int("n")) {
			collect(out, map[string]float64{"uniform": stream.Uniform(i), "normal": stream.Normal(i)})
		}
		return out
	},
	"function": func(in values) values {
		f := papers.Functions()[in.Text("name")]
		out := values{"mu": f.Mu, "L": f.L, "G": f.G, "n0": optim.Schedule{Max: 1 / f.L, Mu: f.Mu, Omega: 2}.Knee()}
		for _, x := range in.Vector("xs") {
			collect(out, map[string]float64{"f": f.Value(x), "grad": f.Gradient(x)})
		}
		return out
	},
	"greedy": func(in values) values {
		last := attacked(in, in.Text("adversary"))
		return values{"gap": last.Gap, "used": last.Spent}
	},
	"optimal": func(in values) values { return values{"gap": attacked(in, "optimal").Gap} },
	"experiment_bounds": func(in values) values {
		last := attacked(in, "A0")
		return values{"closed_form": last.ClosedForm, "published": last.Published, "energy": last.Energy, "root": last.Root}
	},
	"logistic": func(in values) values {
		key := papers.Stream(in.Int("key"))
		logistic := papers.NewLogistic(key, in.Int("N"), in.Int("d"), in.Float("scale"))
		trial := papers.Trial{Objective: logistic, Start: slices.Repeat([]float64{1}, in.Int("d")), Rounds: in.Int("n"), Runs: in.Int("runs"), Sigma: 1, Noise: key + 2}
		out := values{"L": logistic.L, "fstar": logistic.Minimum}
		for _, row := range in.Matrix("params") {
			outcome := must(trial.Run(optim.Constant{Momentum: optim.Momentum{Eta: row[0], Beta: row[1], Gamma: row[2]}}, func() error { return nil }))
			collect(out, map[string]float64{"mean_gap": outcome.Mean, "max_gap": outcome.Largest})
		}
		return out
	},
}

var saddleRunners = map[string]runner{
	"theta": func(in values) values {
		s := optim.Saddle{MuX: in.Float("mux"), MuY: in.Float("muy")}
		s.Theta = optim.LeastTheta(s.MuX, s.MuY, in.Float("Lxx"), in.Float("Lyx"), in.Float("Lyy"))
		tau, delta := s.StepSizes()
		return values{"theta": s.Theta, "tau": tau, "delta": delta}
	},
	"federated": func(in values) values {
		o := must(papers.RobustWeights{KLRadius: in.Float("R"), Theta: in.Float("theta"), Rounds: in.Int("n")}.Run(nil))
		return values{"x": o.Model, "y": o.Weights, "worst_loss": o.Worst, "mean_loss": o.Mean}
	},
	"kl_project": func(in values) values {
		y, ball := in.Vector("v"), optim.KLBall{Radius: in.Float("R")}
		ball.Project(y)
		return values{"y": y, "kl": optim.Divergence(y)}
	},
	"worst_case": func(in values) values {
		y, ball := in.Vector("loss"), optim.KLBall{Radius: in.Float("R")}
		return values{"value": ball.WorstCase(y, in.Vector("loss")), "y": y}
	},
	"vr": func(in values) values {
		o := must(papers.BiasRemoval{Theta: in.Float("theta"), Noise: in.Float("sigma"), Steps: in.Int("n"), BurnIn: in.Int("burn"), Seed: papers.Stream(in.Int("key"))}.Run(nil))
		return values{"xstar": o.Solution, "mean_theta": o.Fine, "mean_2theta_minus_1": o.Coarse, "vr": o.Extrapolated}
	},
}
