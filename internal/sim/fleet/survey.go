package fleet

import (
	"cmp"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/internal/sim/classify"
	"github.com/robustgd/robustgd/robustgd/alert"
)

const (
	attackRounds = 200 // that each attack lasts
	lateStart    = 100 // half the attacks begin here, when most models have nearly converged
	attackRuns   = 40  // for each attack and size of model
)

// Survey measures the evidence tests on random fleets.
type Survey struct {
	Seed        uint64
	Effort      float64 // multiplies the number of runs; default 1
	Train, Test classify.Dataset
}

// Report is what a [Survey] found.
type Report struct {
	Honest  []HonestRow `json:"honest"`
	Attacks []AttackRow `json:"attacks"`
	// Forgers counts again the attacks in which all send one forged gradient: by a group, and by one client, who has no twin.
	Forgers [2]AttackRow `json:"forgers"`
}

// HonestRow counts false alarms in one kind of honest fleet.
type HonestRow struct {
	Fleets    string `json:"fleets"`
	Runs      int    `json:"runs"`
	Suspect   int    `json:"suspect"`   // runs with a suspect
	Budget    int    `json:"budget"`    // runs with a budget alert
	Diverging int    `json:"diverging"` // runs with that alert
}

// AttackRow tells how soon one attack is found out, on models of up to 20 values and on larger ones.
type AttackRow struct {
	Attack string `json:"attack"`
	Small  Tally  `json:"small"`
	Larger Tally  `json:"larger"`
}

// Tally counts attackers by the rounds that it took to name them.
type Tally struct {
	Runs      int `json:"runs"`
	Attackers int `json:"attackers"`
	Within10  int `json:"within_10"`
	Within50  int `json:"within_50"`
	Within200 int `json:"within_200"`
	Identical int `json:"identical"` // attackers that were only reported as twins
	Framed    int `json:"framed"`    // runs in which an honest client was named too

	Missed int     `json:"missed"` // runs in which an attacker was never named
	Lost   float64 `json:"lost"`   // accuracy, summed over those, against the same fleet without an attack

	Tests map[string]int `json:"tests"` // the attackers that each test was the first to name
}

var honestFleets = []struct {
	name string
	runs int
	draw func(drawer) trial
}{
	{"even data", 200, dealt(Even)},
	{"Dirichlet(0.1)", 200, dealt(Dirichlet)},
	{"one class a client", 200, dealt(OneClass)},
	{"two classes a client", 200, dealt(TwoClasses)},
	{"part-time clients", 200, drawer.partTime},
	{"3 to 6 clients", 400, drawer.few},
	{"sites with 3 to 20 times the data", 200, federated(drawer.largeSite)},
	{"sites with tiny updates", 200, federated(drawer.tinySite)},
	{"sites with sparse updates", 200, federated(drawer.sparseSite)},
	{"sites with noised updates", 200, federated(drawer.noisedSite)},
	{"100,000 values", 2, func(d drawer) trial { return d.synthetic(100_000, d.count(3, 10)) }},
	{"31 to 200 clients", 40, func(d drawer) trial { return d.synthetic(d.count(2, 200), d.count(31, 200)) }},
	{"exact agreement", 100, drawer.agreeing},
	{"1 or 2 clients, 3,000 rounds", 100, drawer.stream},
	{"30,000 rounds", 20, drawer.long},
	{"200 sensors, six months", 1, drawer.gateway},
}

// variant is an attack with its settings.
type variant struct {
	name, attack  string
	factor, noise float64
}

func variants() []variant {
	all := []variant{
		{name: "scale by 10", attack: "scale", factor: 10},
		{name: "sign-flip with noise", attack: "sign-flip", noise: 1},
		{name: "ipm with noise", attack: "ipm", noise: 1},
		{name: "alie with noise", attack: "alie", noise: 1},
		{name: "stuck with noise", attack: "stuck", noise: 0.1},
	}
	for _, name := range Attacks()[1:] {
		all = append(all, variant{name: name, attack: name})
	}
	slices.SortFunc(all, func(a, b variant) int { return cmp.Compare(a.name, b.name) })
	return all
}

// job is a trial, and where its result is counted.
type job struct {
	trial
	count func(Scenario, outcome)
}

// outcome is a trial's result and, if an attacker was never named, the accuracy that the attack cost.
type outcome struct {
	Result
	missed bool
	lost   float64
}

func (t trial) play(progress Progress) (o outcome, err error) {
	o.Result, err = Run(t.task, t.Scenario, Options{Progress: progress})
	o.missed = slices.ContainsFunc(o.Attackers, func(client string) bool { return !slices.Contains(o.Suspects, client) })
	if err != nil || !o.missed {
		return o, err
	}
	t.Attack = None
	clean, err := Run(t.task, t.Scenario, Options{Progress: progress})
	o.lost = clean.Accuracy - o.Accuracy
	return o, err
}

// Run plays every trial, several at once, and so calls progress from several goroutines.
// With less effort it plays the first trials of each row, and leaves out rows with none.
func (s Survey) Run(progress Progress) (Report, error) {
	s.Effort = cmp.Or(s.Effort, 1)
	if !(s.Effort >= 0.025 && s.Effort <= 100) {
		return Report{}, setting.Errorf("effort", "must be from 0.025 to 100, not %v", s.Effort)
	}
	report, jobs := s.plan()
	// In random order, the share of the jobs that are done is about the share of the time.
	rand.New(rand.NewPCG(0, 0)).Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
	var (
		group   errgroup.Group
		counter sync.Mutex
		done    atomic.Int64
	)
	group.SetLimit(runtime.GOMAXPROCS(0))
	tell := func(float64) error { return progress(float64(done.Load()) / float64(len(jobs))) }
	for _, j := range jobs {
		if tell(0) != nil {
			break
		}
		group.Go(func() error {
			result, err := j.play(tell)
			counter.Lock()
			defer counter.Unlock()
			j.count(j.Scenario, result)
			done.Add(1)
			return err
		})
	}
	if err := cmp.Or(group.Wait(), tell(1)); err != nil {
		return Report{}, err
	}
	report.Honest = slices.DeleteFunc(report.Honest, func(row HonestRow) bool { return row.Runs == 0 })
	return *report, nil
}

// plan returns an empty report, and the jobs that fill it.
func (s Survey) plan() (report *Report, jobs []job) {
	var rows uint64
	add := func(runs int, draw func(d drawer, run int) trial, count func(Scenario, outcome)) {
		rows++
		d := drawer{rand.New(rand.NewPCG(s.Seed, rows)), s.Train, s.Test}
		for run := range int(float64(runs) * s.Effort) {
			jobs = append(jobs, job{draw(d, run), count})
		}
	}
	report = &Report{make([]HonestRow, len(honestFleets)), make([]AttackRow, len(variants())), [2]AttackRow{{Attack: "forgers in a group"}, {Attack: "a forger alone"}}}
	group, alone := &report.Forgers[0], &report.Forgers[1]
	for i, kind := range honestFleets {
		row := &report.Honest[i]
		row.Fleets = kind.name
		add(kind.runs, func(d drawer, _ int) trial { return kind.draw(d) }, row.count)
	}
	for i, v := range variants() {
		row := &report.Attacks[i]
		row.Attack = v.name
		add(attackRuns, func(d drawer, run int) trial { return v.against(d.small(), run) }, v.counter(&row.Small, &group.Small, &alone.Small))
		add(attackRuns, func(d drawer, run int) trial { return v.against(d.larger(), run) }, v.counter(&row.Larger, &group.Larger, &alone.Larger))
	}
	return report, jobs
}

// against sets as many attackers on a trial as its model tolerates.
func (v variant) against(t trial, run int) trial {
	t.Attack, t.Factor, t.Noise, t.From = v.attack, v.factor, v.noise, run%2*lateStart
	t.Model.Rounds = int64(t.From + attackRounds)
	return t
}

// counter counts a run in own and, if its attackers send one forged gradient, in group or alone.
func (v variant) counter(own, group, alone *Tally) func(Scenario, outcome) {
	return func(s Scenario, o outcome) {
		own.count(s, o)
		switch {
		case attacks[v.attack].together == nil || v.attack == mimic || v.noise > 0:
		case len(o.Attackers) > 1:
			group.count(s, o)
		default:
			alone.count(s, o)
		}
	}
}

func (row *HonestRow) count(_ Scenario, r outcome) {
	row.Runs++
	row.Suspect += min(1, len(r.Suspects))
	row.Budget += min(1, r.Alerts[alert.BudgetWarning]+r.Alerts[alert.BudgetExceeded])
	row.Diverging += min(1, r.Alerts[alert.Diverging])
}

func (t *Tally) count(s Scenario, r outcome) {
	t.Runs++
	if t.Tests == nil {
		t.Tests = map[string]int{}
	}
	if r.missed {
		t.Missed++
		t.Lost += r.lost
	}
	t.Attackers += len(r.Attackers)
	for _, client := range r.Attackers {
		if slices.Contains(r.Identical, client) && !slices.Contains(r.Suspects, client) {
			t.Identical++
		}
	}
	framed := false
	for client, naming := range r.Named {
		if !slices.Contains(r.Attackers, client) || naming.Round < uint64(s.From) {
			framed = true
			continue
		}
		test, _, _ := strings.Cut(naming.Reason, ":")
		t.Tests[test]++
		t.Within200++
		if rounds := naming.Round - uint64(s.From) + 1; rounds <= 50 {
			t.Within50++
			if rounds <= 10 {
				t.Within10++
			}
		}
	}
	if framed {
		t.Framed++
	}
}
