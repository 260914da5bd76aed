package optim

// The values of [Settings.Method].
const (
	AdvGD     = "advgd"
	RATMM     = "ra-tmm"
	RAAGD     = "ra-agd"
	GD        = "gd"
	HeavyBall = "heavy-ball"
	AGD       = "agd"
	TMM       = "tmm"
	SAPD      = "sapd"
)

// registration makes a method available under a name.
type registration struct {
	name    string
	resolve func(Settings) (Method, error)
	keys    []string // the settings that it reads, beside those that all methods read
}

var methods = []registration{
	{AdvGD, resolveAdvGD, scheduleKeys},
	{Adam, resolveAdam, adamKeys},
	{RATMM, resolveRiskAverse, riskAverseKeys},
	{RAAGD, resolveRiskAverse, riskAverseKeys},
	{GD, resolveTextbook, textbookKeys},
	{HeavyBall, resolveTextbook, textbookKeys},
	{AGD, resolveTextbook, textbookKeys},
	{TMM, resolveTextbook, textbookKeys},
	{SAPD, resolveSAPD, sapdKeys},
}

// Methods lists the values of [Settings.Method].
func Methods() (names []string) {
	for _, m := range methods {
		names = append(names, m.name)
	}
	return names
}

// Method is an update rule with its coefficients. It holds nothing of a run, and never changes.
type Method interface {
	// StepSize returns the size of the k-th step, counted from 1, or NaN if only the run can tell.
	StepSize(k uint64) float64
	// Proof says which error bounds hold on an objective with these constants, or why none does.
	Proof(l, mu float64) (Proof, error)

	// describe gives the main coefficients, to follow the method's name.
	describe() string
	// tuning lists every number that shapes the steps. A saved run goes on only under the same ones.
	tuning() Numbers
	// values counts the float64 values that a run holds beside a model of this size.
	values(size int) int
	// start begins a run, or goes on with one. Whatever saved lacks starts at rest.
	start(r *run, saved *memory) stepper
}

// stepper is a run of a [Method].
type stepper interface {
	// step moves the trained values of the model and of the query point. It returns false, and changes nothing,
	// if one of them would not be finite in float32.
	step(g []float64) (Motion, bool)
	// nextStepSize returns the size of the coming step.
	nextStepSize() float64
	// save stores what start needs to go on, without copying any vector.
	save(*memory)
}

// Proof says which certificates cover a method: those of momentum through step Until, and those of
// gradient descent, with steps up to 1/L, after that.
type Proof struct {
	Momentum Certified
	Until    uint64  // 0 for gradient descent throughout
	Share    float64 // of the chance that a bound under noise may fail; below 1 if the run chose among several proofs
}

// Motion describes a step that was taken. Only methods with a [Proof] fill it in, for the error bounds.
type Motion struct {
	Momentum
	Moved     float64 // the distance between the old and the new query point
	Displaced float64 // how far the projection on the ball moved the model
}
