package e2e

import (
	"fmt"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

func TestMain(m *testing.M) { daemontest.Main(m) }

// prepare returns a daemon, not yet started, whose model m has these keys. It keeps its address across restarts.
func prepare(t testing.TB, natsKeys, modelKeys string) *daemontest.Daemon {
	return daemontest.New(t, fmt.Sprintf("[nats]\nlisten = '%s'\n%s\n[model.m]\n%s", daemontest.FreeAddress(t), natsKeys, modelKeys))
}

func dial(t testing.TB, d *daemontest.Daemon) *daemontest.Peer {
	return daemontest.Dial(t, transport.Credentials{URL: d.URL()})
}

// send publishes a gradient without asking for acknowledgements.
func send(p *daemontest.Peer, client string, round uint64, gradient []float32) error {
	for offset := 0; offset < len(gradient); offset += transport.MaxFrameValues {
		f := transport.Frame{Round: round, Total: len(gradient), Offset: offset, Values: gradient[offset:min(offset+transport.MaxFrameValues, len(gradient))]}
		if err := p.Publish(transport.Grad.ClientSubject("m", client), f.Append(nil)); err != nil {
			return err
		}
	}
	return nil
}

// usage is what the kernel says of a process.
type usage struct {
	rss, peakRSS, written uint64 // bytes
	descriptors           int
}

func measure(t testing.TB, p *daemontest.Process) usage {
	proc, err := procfs.NewProc(p.Pid)
	must.OK(t, err)
	status, err := proc.NewStatus()
	must.OK(t, err)
	io, err := proc.IO()
	must.OK(t, err)
	descriptors, err := proc.FileDescriptorsLen()
	must.OK(t, err)
	return usage{rss: status.VmRSS, peakRSS: status.VmHWM, written: io.WriteBytes - uint64(io.CancelledWriteBytes), descriptors: descriptors}
}
