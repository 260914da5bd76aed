package uplink_test

import (
	"testing"

	"github.com/robustgd/robustgd/refusal"
)

func TestAnOverflowOfTheDevicesIsUndoneUpstream(t *testing.T) {
	s := startSite(t, subtracts+"clients = 1", "")
	s.answer(0, 1000, 1000, 1000)
	for round := uint64(1); round < 8; round++ {
		if round%2 == 0 {
			s.awaitParams(round, 0)
			s.answer(round, 1000, 1000, 1000)
			continue
		}
		s.awaitParams(round, -1000)
		for _, device := range []string{"a", "b"} {
			if got := s.devices.Say("m.grad."+device, "[NaN]"); got.Code != refusal.NonFinite {
				t.Fatalf("round %d: %+v", round, got)
			}
		}
	}
	s.awaitParams(8, 0)
	s.answer(8, 1000, 1000, 1000)
	s.awaitParams(9, -10)
}
