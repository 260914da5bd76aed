package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
)

func cpuSeconds(b *testing.B, pids ...int) (total float64) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		must.OK(b, err)
		stat, err := process.Stat()
		must.OK(b, err)
		total += stat.CPUTime()
	}
	return total
}

// BenchmarkRound times whole rounds of five Go clients through three servers, with the state in files and in JetStream.
func BenchmarkRound(b *testing.B) {
	for _, size := range []int{1000, 1_000_000} {
		for _, store := range []string{"files", "jetstream"} {
			b.Run(fmt.Sprint(size, "/", store), func(b *testing.B) {
				nodes := startServers(b, 3, "")
				pids := []int{nodes[0].process.Process.Pid, nodes[1].process.Process.Pid, nodes[2].process.Process.Pid}
				daemon := daemontest.New(b, configFor(b, store, nodes.url(), strings.Replace(modelTable("m", size), "agd", "advgd", 1))).Serve()
				f := startFleet(b, nodes.url(), "m", 0)
				f.awaitRound(b, 3)
				first, own, theirs := f.round(), cpuSeconds(b, daemon.Pid), cpuSeconds(b, pids...)
				for round := first; b.Loop(); round++ {
					f.awaitRound(b, round+1)
				}
				perRound := 1000 / float64(f.round()-first)
				b.ReportMetric((cpuSeconds(b, daemon.Pid)-own)*perRound, "daemon-cpu-ms/op")
				b.ReportMetric((cpuSeconds(b, pids...)-theirs)*perRound, "servers-cpu-ms/op")
			})
		}
	}
}
