package modelfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// buffersKey is the entry of a file's metadata that names, in a JSON list, the tensors that the model sets itself.
const buffersKey = "robustgd.buffers"

// Statistic reports whether the tensor is a running mean or variance of batch normalization,
// going by the names that PyTorch and Keras give them.
func (t Tensor) Statistic() (is, nonNegative bool) {
	switch t.Name[strings.LastIndexAny(t.Name, "./")+1:] {
	case "running_mean", "moving_mean":
		return true, false
	case "running_var", "moving_variance":
		return true, true
	}
	return false, false
}

// Statistics returns the names of the tensors that are averaged and not trained:
// those of batch and spectral normalization, and the buffers that the metadata lists.
func (l Layout) Statistics() map[string]bool {
	buffers, _ := l.buffers() // Check has refused a list that cannot be read
	names := make(map[string]bool)
	for _, name := range buffers {
		names[name] = true
	}
	for _, t := range l.Tensors {
		if is, _ := t.Statistic(); is {
			names[t.Name] = true
		}
	}
	for _, name := range l.singularVectors() {
		names[name] = true
	}
	return names
}

// singularVectors names the vectors u and v of PyTorch's spectral normalization, in both of its forms.
// The older one is told from weight normalization, whose weight_v is trained, by its weight_orig and weight_u.
func (l Layout) singularVectors() (names []string) {
	held := make(map[string]bool, len(l.Tensors))
	for _, t := range l.Tensors {
		held[t.Name] = true
	}
	for _, t := range l.Tensors {
		stem, isU := strings.CutSuffix(t.Name, "_u")
		parametrized := strings.HasSuffix(stem, ".") && strings.Contains(stem, "parametrizations.")
		if isU && held[stem+"_v"] && (parametrized || held[stem+"_orig"]) {
			names = append(names, t.Name, stem+"_v")
		}
	}
	return names
}

// WithStatistics returns the layout with just these tensors listed as buffers.
func (l Layout) WithStatistics(names map[string]bool) (Layout, error) {
	if maps.Equal(names, l.Statistics()) {
		return l, nil
	}
	list, err := json.Marshal(slices.Sorted(maps.Keys(names)))
	metadata := make(map[string]string)
	maps.Copy(metadata, l.Metadata)
	metadata[buffersKey] = string(list)
	l.Metadata = metadata
	return l, err
}

func (l Layout) buffers() (names []string, err error) {
	if err := json.Unmarshal([]byte(cmp.Or(l.Metadata[buffersKey], "[]")), &names); err != nil {
		return nil, fmt.Errorf("its metadata %q must be a JSON list of the names of tensors: %w", buffersKey, err)
	}
	return names, nil
}
