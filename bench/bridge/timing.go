//go:build linux

package main

import (
	"errors"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

const leastCalls = 3

// timing is the least that a call took.
type timing struct {
	Seconds    float64 `json:"seconds"`
	CPUSeconds float64 `json:"cpu_seconds"`
}

// fastest calls work once if seconds is 0, and otherwise goes on for that long. It leaves prepare untimed.
func fastest(seconds float64, prepare func(), work func() error) (timing, error) {
	best := timing{math.Inf(1), math.Inf(1)}
	for calls, began := 1, time.Now(); ; calls++ {
		prepare()
		cpuBefore, errBefore := cpuTime()
		before := time.Now()
		err := work()
		took := time.Since(before)
		cpuAfter, errAfter := cpuTime()
		best = timing{min(best.Seconds, took.Seconds()), min(best.CPUSeconds, (cpuAfter - cpuBefore).Seconds())}
		err = errors.Join(err, errBefore, errAfter)
		if err != nil || seconds == 0 || calls >= leastCalls && time.Since(began).Seconds() > seconds {
			return best, err
		}
	}
}

func cpuTime() (time.Duration, error) {
	var now unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now)
	return time.Duration(now.Nano()), err
}
