package fleet

import (
	"math/rand/v2"

	"github.com/robustgd/robustgd/internal/setting"
)

// Ways to deal the data out to a fleet.
const (
	Even       = "even"
	Dirichlet  = "dirichlet"
	OneClass   = "one-class"
	TwoClasses = "two-classes"
)

// Task is something for a fleet to learn.
type Task interface {
	// Size is the number of values in the model.
	Size() int
	// Deal shares the task's data out among the scenario's devices.
	Deal(s Scenario, random *rand.Rand) (Problem, error)
}

// Problem is a [Task] whose data has been dealt out.
type Problem interface {
	// Start is the first model; nil stands for zeros.
	Start() []float64
	// Gradient sets dst to a device's gradient, and returns its loss.
	Gradient(dst, params []float32, r Request) float64
	// Accuracy scores a model from 0 to 1, once the data has changed by the given number of drifts.
	Accuracy(params []float32, drift float64) float64
}

// Request says whose gradient is wanted, and on what data.
type Request struct {
	Device     int
	Batch      int     // examples to draw; 0 asks for a gradient without noise
	Drift      float64 // how many times the data has changed completely
	FlipLabels bool
	Random     *rand.Rand
}

// secondClass is the class that a device holds under [TwoClasses], beside its own number modulo classes.
func secondClass(device, classes int) int {
	return (device + 1 + (classes/2+device/classes)%max(1, classes-1)) % classes
}

func unknownPartition(name string) error {
	return setting.Errorf("partition", "must be %s, %s, %s or %s, not %q", Even, Dirichlet, OneClass, TwoClasses, name)
}
