package transport

import (
	"bytes"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/refusal"
)

// MaxJSONValues is the most parameters in one JSON message. Larger models are not published as JSON.
const MaxJSONValues = 1 << 14

// Answer is an acknowledgement or a refusal.
type Answer struct {
	OK      bool         `json:"ok"`
	Code    refusal.Code `json:"code,omitzero"`
	Message string       `json:"message,omitzero"`
	Round   uint64       `json:"round"`
	// Received counts the values of the client's gradient that are held. Beside a refusal, it says where to go on.
	Received int `json:"received,omitzero"`
}

// Refuse returns the answer that carries a refusal.
func Refuse(round uint64, why *refusal.Error) Answer {
	return Answer{Code: why.Code, Message: why.Message, Round: round}
}

// Err returns the answer's refusal, or nil.
func (a Answer) Err() error {
	if a.Code == "" {
		return nil
	}
	return &refusal.Error{Code: a.Code, Message: a.Message}
}

// GetRequest asks for one frame of the parameters.
type GetRequest struct {
	Round  *uint64 `json:"round,omitzero"` // refuse unless this is the open round
	Offset int     `json:"offset,omitzero"`
	Format string  `json:"format,omitzero"` // "json", or "binary" by default
}

// ParseGetRequest reads a message on a get subject.
func ParseGetRequest(data []byte) (GetRequest, *refusal.Error) {
	const longest = 4096
	var r GetRequest
	switch data = bytes.TrimSpace(trimBOM(data)); {
	case len(data) == 0:
		return r, nil
	case len(data) > longest:
		return r, refusal.New(refusal.TooLarge, "the request has %d bytes, and the limit is %d", len(data), longest)
	}
	if err := json.Unmarshal(data, &r); err != nil || r.Offset < 0 {
		return r, refusal.New(refusal.Malformed, `the request %s is not empty, nor JSON such as {"round": 7, "offset": 0, "format": "json"} with whole numbers from 0`, excerpt(data))
	}
	if r.Format != "" && r.Format != "json" && r.Format != "binary" {
		return r, refusal.New(refusal.Malformed, `"format" is "%s", but must be "json" or "binary"`, excerpt([]byte(r.Format)))
	}
	return r, nil
}

// JSONParams is a run of the parameters in JSON. Offset and Size are there only if it is not the whole model.
type JSONParams struct {
	Round    uint64    `json:"round"`
	Params   []float32 `json:"params"`
	Offset   *int      `json:"offset,omitzero"`
	Size     int       `json:"size,omitzero"`
	Finished bool      `json:"finished,omitzero"`
}

// The states of a model.
const (
	StateTraining = "training"
	StateWaiting  = "waiting"
	StatePaused   = "paused"
	StateFinished = "finished"
)

// ModelInfo answers a message on an info subject.
type ModelInfo struct {
	Size         int      `json:"size"`
	Round        uint64   `json:"round"`
	MaxStaleness uint64   `json:"max_staleness"`
	Tensors      []Tensor `json:"tensors"`
	State        string   `json:"state"`
	Have         int      `json:"have"`
	Need         int      `json:"need"`
	// Answered is true if the open round holds a gradient from the client that asked.
	Answered bool `json:"answered"`
	// Lineage changes whenever a round's number may come to stand for other parameters, as at each start.
	Lineage string `json:"lineage"`
}

// Tensor places one named array of the model in its flat vector.
type Tensor struct {
	Name   string `json:"name"`
	Shape  []int  `json:"shape"`
	Offset int    `json:"offset"`
}
