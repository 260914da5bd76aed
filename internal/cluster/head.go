package cluster

import (
	"cmp"
	"maps"
	"slices"
)

// head is the one message that says what a model's state is.
type head struct {
	Format uint32 `cbor:"format"`
	Term   uint64 `cbor:"term"`

	Round       uint64          `cbor:"round"`
	Inline      []byte          `cbor:"inline,omitempty"` // a snapshot that fits one part, which then costs a single write
	State       blob            `cbor:"state"`
	Alerts      blob            `cbor:"alerts"`
	Roster      blob            `cbor:"roster"`
	Checkpoints []checkpoint    `cbor:"checkpoints"` // by rising round
	Attachments map[string]blob `cbor:"attachments,omitempty"`
}

type checkpoint struct {
	Round uint64 `cbor:"round"`
	Unix  int64  `cbor:"unix"`
	Blob  blob   `cbor:"blob"`
}

func byRound(a, b checkpoint) int { return cmp.Compare(a.Round, b.Round) }

func (h head) names(name string) bool {
	return h.State.Name == name || h.Alerts.Name == name || h.Roster.Name == name ||
		slices.ContainsFunc(h.Checkpoints, func(c checkpoint) bool { return c.Blob.Name == name }) ||
		slices.ContainsFunc(slices.Collect(maps.Values(h.Attachments)), func(b blob) bool { return b.Name == name })
}

// without returns a copy of the checkpoints but that of a round, and that one's blob.
func (h head) without(round uint64) (others []checkpoint, found blob) {
	for _, c := range h.Checkpoints {
		if c.Round == round {
			found = c.Blob
		} else {
			others = append(others, c)
		}
	}
	return others, found
}

// attaching returns h with a blob under a name, or with none there for the zero blob.
func (h head) attaching(name string, b blob) head {
	attachments := map[string]blob{}
	maps.Copy(attachments, h.Attachments)
	attachments[name] = b
	if b.Name == "" {
		delete(attachments, name)
	}
	h.Attachments = attachments
	return h
}
