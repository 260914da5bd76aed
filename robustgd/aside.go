package robustgd

import "sync"

// worthAThread is the least number of values in a round's gradients whose reading repays waking a thread.
const worthAThread = 1 << 19

// aside is a pass over the round's gradients that runs on another core while the engine makes a different one.
type aside struct {
	work    func()
	thread  func() // made once, because starting a fresh closure allocates
	working sync.WaitGroup
}

func newAside(work func()) *aside {
	a := &aside{work: work}
	a.thread = func() {
		defer a.working.Done()
		work()
	}
	return a
}

// start begins the work, or simply does it if the gradients are small.
func (a *aside) start(gradients []Gradient) {
	if len(gradients) == 0 || len(gradients[0].Values) < worthAThread/len(gradients) {
		a.work()
		return
	}
	a.working.Add(1)
	go a.thread()
}

func (a *aside) wait() { a.working.Wait() }
