package uplink_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"testing"

	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/modelfile"
)

func TestAGatewayPassesOnTheChecksumsOfIntegerTensors(t *testing.T) {
	start, layout := filepath.Join(t.TempDir(), "start.safetensors"), modelfile.Flat(2)
	layout.Kept = []modelfile.KeptTensor{{Name: "order", Shape: []int{9}, Type: "uint8", Data: []byte("123456789")}}
	must.OK(t, modelfile.Write(start, []float64{0, 0}, layout))
	s := startSite(t, alone+fmt.Sprintf("init = %q", start), takesMeans)
	s.cloud.Stop()
	s.restartGateway()
	if got, want := s.info("a").Checksums, map[string]uint32{"order": 0xcbf43926}; !maps.Equal(got, want) {
		t.Errorf("the devices get the checksums %x, want %x", got, want)
	}
}
