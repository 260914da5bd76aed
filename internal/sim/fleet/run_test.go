package fleet

import (
	"errors"
	"flag"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/internal/sim/digits"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/optim"
)

var long = flag.Bool("long", false, "play six months of sensors and a survey of over a hundred fleets, which take about a minute")

func scenario(attack string, rounds int64) Scenario {
	return Scenario{Seed: 1, Batch: 32, Attack: attack, Model: robustgd.Settings{Clients: 10, Rounds: rounds, Optimizer: optim.Settings{Step: 0.3}}}
}

func run(t *testing.T, task Task, s Scenario) Result {
	t.Helper()
	result, err := Run(task, s, Options{Points: 5})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestTheDefaultRuleLearnsUnderEveryAttack(t *testing.T) {
	task := Synthetic{Regression, 20}
	for _, attack := range Attacks() {
		s := scenario(attack, 80)
		s.Absence = 0.2
		result := run(t, task, s)
		if result.Accuracy < 0.85 || result.Rounds != 80 {
			t.Errorf("%s: %+v", attack, result.Point)
		}
		if again := run(t, task, s); !reflect.DeepEqual(again.Point, result.Point) {
			t.Errorf("%s: the same seed gave %+v and %+v", attack, result.Point, again.Point)
		}
	}
	s := scenario("ipm-search", 80)
	s.Model.Aggregator = "mean"
	if result := run(t, task, s); result.Accuracy > 0.1 {
		t.Errorf("the mean withstood a searched attack: %+v", result.Point)
	}
}

func TestEachTestNamesItsAttack(t *testing.T) {
	train, test := digits.Load()
	images := Classification{Train: train, Test: test, Ridge: 1e-4}
	for _, c := range []struct {
		task         Task
		attack       string
		noise        float64
		from, within int
		test         string
	}{
		{images, "scale", 0, 50, 10, "burst"},
		{images, "garbage", 0, 0, 1, "burst"},
		{images, "stuck", 0, 50, 10, "stuck"},
		{images, "alie", 0, 50, 10, "twin"},
		{images, "own-flip", 0, 0, 50, "uphill"},
		{images, "ipm", 1, 100, 50, "echo"},
		{Synthetic{Regression, 10}, LabelFlip, 0, 60, 50, "far"},
		{Synthetic{Logistic, 50}, LabelFlip, 0, 0, 50, "contrary"},
		{Synthetic{Quadratic, 4}, "ipm", 0.5, 0, 50, "uphill"},
	} {
		s := scenario(c.attack, int64(c.from+c.within))
		s.Noise, s.From = c.noise, c.from
		result := run(t, c.task, s)
		if !slices.Equal(result.Suspects, result.Attackers) || !strings.HasPrefix(result.Named[result.Attackers[0]].Reason, c.test) {
			t.Errorf("%s: attackers %v, named %v, want %s", c.attack, result.Attackers, result.Named, c.test)
		}
	}
}

func TestASuspectIsNotClearedWhileItAttacks(t *testing.T) {
	train, test := digits.Load()
	s := scenario("own-flip", 400)
	s.Factor, s.From, s.Attackers, s.Model.Optimizer = 20, 100, 1, optim.Settings{Method: optim.AGD, Step: 1}
	if alerts := run(t, Classification{Train: train, Test: test}, s).Alerts; alerts[alert.ClientSuspect] != 1 || alerts[alert.ClientCleared] != 0 {
		t.Errorf("%v", alerts)
	}
}

func TestAStuckSensorIsNamedThoughOthersSeldomReport(t *testing.T) {
	s := scenario("stuck", 400)
	s.Devices, s.From = 500, 390
	if r := run(t, Synthetic{Regression, 5}, s); !slices.Equal(r.Suspects, r.Attackers) {
		t.Errorf("attackers %v, named %v", r.Attackers, r.Named)
	}
}

func TestExactGradientsOfDriftingDataAreNotUphill(t *testing.T) {
	for seed := range uint64(20) {
		s := scenario(None, 1500)
		s.Seed, s.Batch, s.Partition, s.Drift, s.Model.Clients = seed, 0, OneClass, 300, 5
		if r := run(t, Synthetic{Quadratic, 3}, s); len(r.Named) > 0 {
			t.Errorf("seed %d: named %v", seed, r.Named)
		}
	}
}

func TestAMissedAttackIsWeighedAgainstNone(t *testing.T) {
	s := scenario("own-flip", 5) // too short to name anyone
	s.Model.Aggregator = "mean"
	task := Synthetic{Regression, 20}
	o, err := trial{task, s}.play(nil)
	s.Attack = None
	if want := run(t, task, s).Accuracy - o.Accuracy; err != nil || !o.missed || o.lost != want || want < 0.02 {
		t.Errorf("missed %v and lost %v, want %v; %v", o.missed, o.lost, want, err)
	}
}

func TestPoliciesAct(t *testing.T) {
	task, s := Synthetic{Regression, 20}, scenario("scale", 100)
	s.From, s.Model.Aggregator, s.Model.Budget.OnSuspect = 10, "mean", "quarantine"
	if r := run(t, task, s); !slices.Equal(r.Quarantined, r.Attackers) || r.Accuracy < 0.8 {
		t.Errorf("with quarantine: %+v", r)
	}
	s.Model.Budget.OnSuspect, s.Model.Budget.OnExceeded = "", "pause"
	if r := run(t, task, s); r.Stopped == "" || r.Rounds > 15 {
		t.Errorf("with a pause: %+v", r)
	}
}

func TestSensorsOnDriftingData(t *testing.T) {
	gateway := drawer{Rand: rand.New(rand.NewPCG(1, 1))}.gateway()
	if !*long {
		gateway.Model.Rounds /= 18 // ten days
	}
	gateway.task, gateway.Batch = Synthetic{Regression, 10}, 1
	gateway.Attack, gateway.Attackers, gateway.From = "scale", 10, int(gateway.Model.Rounds*11/12)
	r := run(t, gateway.task, gateway.Scenario)
	for _, p := range r.Trace[1:] {
		if p.Accuracy < 0.7 || p.Rounds <= uint64(gateway.From) && p.Spent > 0 {
			t.Errorf("%+v", p)
		}
	}
	var tally Tally
	if tally.count(gateway.Scenario, outcome{Result: r}); tally.Framed > 0 || tally.Within10 != 10 || r.Alerts[alert.BudgetExceeded] == 0 {
		t.Errorf("%+v, alerts %v", tally, r.Alerts)
	}
}

func TestASmallSurvey(t *testing.T) {
	if !*long {
		t.Skip("it plays over a hundred fleets, so only with -long")
	}
	train, test := digits.Load()
	report, err := Survey{Seed: 1, Effort: 0.04, Train: train, Test: test}.Run(func(float64) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	var runs, alarms int
	for _, row := range report.Honest {
		runs, alarms = runs+row.Runs, alarms+max(row.Suspect, row.Budget, row.Diverging)
	}
	if runs < 80 || alarms > 1 {
		t.Errorf("%d false alarms in %d runs: %+v", alarms, runs, report.Honest)
	}
	group, alone := report.Forgers[0].Small, report.Forgers[1].Small
	if group.Runs+alone.Runs != 7 || alone.Attackers != alone.Runs || group.Within200+group.Identical != group.Attackers {
		t.Errorf("%+v", report.Forgers)
	}
	for _, row := range report.Attacks {
		if slices.Contains([]string{"scale", "garbage", "stuck"}, row.Attack) && row.Small.Within10+row.Larger.Within10 < row.Small.Attackers+row.Larger.Attackers {
			t.Errorf("%+v", row)
		}
	}
}

func TestMistakesNameTheirKey(t *testing.T) {
	for key, mistake := range map[string]func(*Scenario){
		"rounds":    func(s *Scenario) { s.Model.Rounds = 0 },
		"devices":   func(s *Scenario) { s.Devices = 9 },
		"partition": func(s *Scenario) { s.Partition = "odd" },
		"alpha":     func(s *Scenario) { s.Alpha = math.NaN() },
		"batch":     func(s *Scenario) { s.Batch = 0 },
		"absence":   func(s *Scenario) { s.Absence = 1 },
		"attack":    func(s *Scenario) { s.Attack = "ddos" },
		"attackers": func(s *Scenario) { s.Attackers = 11 },
		"from":      func(s *Scenario) { s.From = 10 },
		"factor":    func(s *Scenario) { s.Factor = math.Inf(1) },
		"noise":     func(s *Scenario) { s.Noise = -1 },
	} {
		s := scenario("ipm", 10)
		mistake(&s)
		_, err := Run(Synthetic{Logistic, 3}, s, Options{})
		if e, ok := errors.AsType[*setting.Error](err); !ok || e.Key != key {
			t.Errorf("got %v, want an error for %s", err, key)
		}
	}
}
