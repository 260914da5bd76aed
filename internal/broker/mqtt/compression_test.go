package mqtt_test

import (
	"slices"
	"testing"

	"github.com/robustgd/robustgd/internal/codec"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/transport"
)

func TestCompressedAndPlainDevicesGetTheSamePoint(t *testing.T) {
	const size = 5000
	d := daemontest.Start(t, "nats.mqtt = '127.0.0.1:0'\n[model.m]\nsize = 5000\nclients = 2\nmin_clients = 2\ncompression = '4bit'\noptimizer.step = 1")
	a, b := join(t, d.Enrol("a", transport.RoleClient)), join(t, d.Enrol("b", transport.RoleClient))
	a.subscribe("robustgd/m/params/diff")
	b.subscribe("robustgd/m/params")

	gradient := transport.Frame{Total: size, Loss: transport.NoLoss(), Values: slices.Repeat([]float32{1, -2}, size/2)}
	b.publish("robustgd/m/grad/b", 1, false, gradient.Append(nil))
	gradient.Count, gradient.Payloads = size, codec.Encoder{Codec: codec.Named("4bit"), Sender: "a"}.Gradient(gradient.Values, 0)
	a.publish("robustgd/m/grad/a", 1, false, gradient.Append(nil))

	small := a.next().Payload()
	difference, _ := transport.ParseFrame(small)
	whole, _ := transport.ParseFrame(b.next().Payload())
	if len(small) > 4*size/7 || !difference.AddTo(make([]float32, size)) || !slices.Equal(difference.Values, whole.Values) || whole.Count > 0 || whole.Round != 1 {
		t.Errorf("a difference of %d bytes does not lead to the float32 of round %d", len(small), whole.Round)
	}
}
