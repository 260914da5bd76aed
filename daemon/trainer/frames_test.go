package trainer

import (
	"bytes"
	"testing"

	"github.com/robustgd/robustgd/robustgd/round"
	"github.com/robustgd/robustgd/transport"
)

func TestACachedFrameFollowsEveryChange(t *testing.T) {
	var p published
	expect := func(stride int) {
		t.Helper()
		for offset := range len(p.params) {
			want := transport.Frame{
				Round: p.round, Total: len(p.params), Offset: offset, Loss: transport.NoLoss(), Finished: p.finished, Values: p.run(offset, stride),
			}
			if got := p.frame(offset, stride); !bytes.Equal(got, want.Append(nil)) {
				t.Fatalf("at %d, got %x for %+v", offset, got, want)
			}
		}
	}
	p.set(1, []float32{1, 2, 3, 4, 5}, round.Gate{})
	expect(2)
	p.set(1, []float32{5, 4, 3, 2, 1}, round.Gate{})
	expect(2)
	p.finished = true
	expect(2)
	expect(4)
}
