package robustgd

import "sync"

// worthAThread is the least number of values in a round's gradients whose reading repays waking a thread.
const worthAThread = 1 << 19

// background is a pass over the round's gradients that runs on another core while the engine makes a different one.
type background struct {
	work    func()
	thread  func() // made once, because starting a fresh closure allocates
	working sync.WaitGroup
}

func newBackground(work func()) *background {
	b := &background{work: work}
	b.thread = func() {
		defer b.working.Done()
		work()
	}
	return b
}

// start begins the work, or simply does it if the gradients are small.
func (b *background) start(gradients []Gradient) {
	if len(gradients) == 0 || len(gradients[0].Values) < worthAThread/len(gradients) {
		b.work()
		return
	}
	b.working.Add(1)
	go b.thread()
}

func (b *background) wait() { b.working.Wait() }
