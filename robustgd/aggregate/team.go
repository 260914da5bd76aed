package aggregate

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// costPerWorker is the least work, counted in values read, that repays waking a thread.
const costPerWorker = 1 << 18

// A job is work cut into numbered tasks. A task may use the scratch memory of the worker that runs
// it, but its result must not depend on which that is. It reports whether all it read was finite.
type job interface {
	do(task, worker int) (finite bool)
}

// team runs one job at a time on several cores. No goroutine outlives a job.
type team struct {
	workers  []func() // made once, because starting a fresh closure allocates
	job      job
	tasks    int32
	reversed bool
	taken    atomic.Int32
	spoilt   atomic.Bool
	working  sync.WaitGroup
	back     bool // the last sweep took its tasks from the end
}

func newTeam(greatestCost int64) *team {
	t := new(team)
	for worker := range workersFor(greatestCost, runtime.GOMAXPROCS(0)) {
		t.workers = append(t.workers, func() { t.work(worker) })
	}
	return t
}

func workersFor(cost int64, limit int) int { return int(max(1, min(cost/costPerWorker, int64(limit)))) }

// run does every task of j, and returns errNotFinite if any met such a value.
func (t *team) run(j job, tasks int, cost int64) error {
	return t.start(j, tasks, cost, false)
}

// sweep is run for a job that reads all the rows. Sweeps go to and fro, so that each begins with what
// the one before left in the cache.
func (t *team) sweep(j job, tasks int, cost int64) error {
	t.back = !t.back
	return t.start(j, tasks, cost, t.back)
}

func (t *team) start(j job, tasks int, cost int64, reversed bool) error {
	t.job, t.tasks, t.reversed = j, int32(tasks), reversed
	t.taken.Store(0)
	workers := t.workers[:workersFor(cost, min(tasks, len(t.workers)))]
	t.working.Add(len(workers))
	for _, work := range workers[1:] {
		go work()
	}
	workers[0]()
	t.working.Wait()
	if t.spoilt.Swap(false) {
		return errNotFinite
	}
	return nil
}

func (t *team) work(worker int) {
	defer t.working.Done()
	for task := t.taken.Add(1) - 1; task < t.tasks; task = t.taken.Add(1) - 1 {
		if t.reversed {
			task = t.tasks - 1 - task
		}
		if !t.job.do(int(task), worker) {
			t.spoilt.Store(true)
		}
	}
}

// readCost is the cost of reading rows once.
func readCost(rows [][]float32) int64 { return int64(len(rows)) * int64(len(rows[0])) }

// slabs cuts a vector's coordinates into tasks. The cuts depend on the settings alone, so sums that
// are taken slab by slab come out the same on any number of threads.
type slabs struct{ size, width, count int }

// mostSlabs is enough to keep the cores of a large machine busy.
const mostSlabs = 64

// cut returns at most limit slabs, each a multiple of unit wide.
func cut(size, unit, limit int) slabs {
	width := unit * divideUp(divideUp(size, unit), limit)
	return slabs{size, width, divideUp(size, width)}
}

func (s slabs) bounds(slab int) (from, to int) { return slab * s.width, min((slab+1)*s.width, s.size) }

func divideUp(a, b int) int { return (a + b - 1) / b }
