package experiment

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/robustgd"
)

// start returns the first snapshot of an experiment on the config's starting model.
func start(m config.Model) (s *store.Snapshot, err error) {
	values, layout, err := Begin(&m)
	if err != nil {
		return nil, err
	}
	var learner robustgd.Learner
	if m.Gateway {
		learner, err = robustgd.NewGateway(m.Settings)
	} else {
		learner, err = robustgd.New(m.Settings, values)
	}
	if err != nil {
		return nil, err
	}
	s = &store.Snapshot{Layout: layout}
	s.Engine, s.Vectors = learner.State()
	s.Experiment.Init, err = Fingerprint(m)
	return s, err
}

// Begin gives m a new seed, and returns its starting model, which is nil for zeros.
func Begin(m *config.Model) (values []float64, layout modelfile.Layout, err error) {
	if err := binary.Read(rand.Reader, binary.LittleEndian, &m.Seed); err != nil || m.Init == "" {
		return nil, modelfile.Flat(m.Size), err
	}
	return modelfile.Read(m.Init)
}

// Fingerprint stands for the config's starting model.
func Fingerprint(m config.Model) (string, error) {
	if m.Init == "" {
		return "zeros", nil
	}
	file, err := os.Open(m.Init)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)[:16]), err
}

// Fit returns the layout in which a stored model goes on under a config, or why it cannot.
func Fit(m config.Model, s *store.Snapshot) (modelfile.Layout, error) {
	switch size := s.Layout.Size(); {
	case size != m.Size:
		return s.Layout, fmt.Errorf("the stored model has %d values, but the config's has %d", size, m.Size)
	case s.Engine.Upstream.IsGateway && !m.Gateway:
		return s.Layout, errors.New("the saved state is a gateway's, but the config has no upstream")
	case !s.Engine.Upstream.IsGateway && m.Gateway:
		return s.Layout, errors.New("the saved state is that of a model that takes its own steps, but the config has an upstream")
	}
	return LayoutFor(m, s.Layout)
}

// Unfit adds what to do to an error of [Fit] or [LayoutFor].
func Unfit(model string, err error) error {
	return fmt.Errorf("%w; change the config back, or start a new experiment from it with `robustgd reset %s`", err, model)
}

// IgnoredInit says so if the config's init is not what an experiment started from, and otherwise returns "".
func IgnoredInit(m config.Model, startedFrom string) string {
	if m.Init == "" || m.Gateway || startedFrom == "" {
		return ""
	}
	if now, err := Fingerprint(m); err != nil || now == startedFrom {
		return ""
	}
	return fmt.Sprintf("%s has changed since %s began, and its values are not used: training goes on from the stored state. "+
		"To start a new experiment from that file, run `robustgd reset %[2]s`", m.Init, m.Name)
}

// Renamed is for a model that has taken no step. It says so if the store has one of its size that the config no
// longer names, and otherwise returns "".
func Renamed(cfg *config.Config, all store.Store, m config.Model) string {
	names, _ := all.Models() // a store that cannot be read is reported where it matters
	for _, name := range names {
		if _, configured := cfg.Model(name); configured {
			continue
		}
		if s, _, _ := all.Model(name).Load(); s != nil && s.Layout.Size() == m.Size {
			return fmt.Sprintf("%s starts from the beginning, while the state of %s, at round %d, is stored but not in the config. "+
				"If it was renamed, go on from that state with `robustgd reset %[1]s --from %[2]s`", m.Name, name, s.Round)
		}
	}
	return ""
}

// LayoutFor returns the layout of a stored model. The init file may name the tensors of a model that had none,
// but not contradict them. It also says which are buffers, as it does to the optimizer.
func LayoutFor(m config.Model, stored modelfile.Layout) (modelfile.Layout, error) {
	if m.Init == "" {
		return stored, nil
	}
	configured, err := modelfile.Inspect(m.Init)
	same := func(a, b modelfile.Tensor) bool { return a.Name == b.Name && slices.Equal(a.Shape, b.Shape) }
	switch {
	case err != nil:
		return stored, err
	case slices.EqualFunc(stored.Tensors, configured.Tensors, same):
		return stored.WithStatistics(configured.Statistics())
	case slices.EqualFunc(stored.Tensors, modelfile.Flat(m.Size).Tensors, same):
		_, configured, err = modelfile.Read(m.Init)
		return configured, err
	default:
		return stored, fmt.Errorf("the tensors of %s have other names or shapes than those of the stored model", m.Init)
	}
}
