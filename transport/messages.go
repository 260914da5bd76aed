package transport

import (
	"bytes"
	"cmp"
	"net/url"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/codec"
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
	// Lineage is the model's, beside the refusal of a message that named another.
	Lineage string `json:"lineage,omitzero"`
	// Warning tells a client that it is not being counted, and why.
	Warning string `json:"warning,omitzero"`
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
	Round   *uint64 `json:"round,omitzero"`   // the open round by default; refuse unless the daemon holds this one
	Lineage string  `json:"lineage,omitzero"` // refuse unless this is the model's
	Offset  int     `json:"offset,omitzero"`
	Count   int     `json:"count,omitzero"`   // the most values wanted; 0 for as many as the transport allows
	Format  string  `json:"format,omitzero"`  // "json", or "binary" by default
	Since   *uint64 `json:"since,omitzero"`   // the sender holds this round, and takes a difference from it
	Observe bool    `json:"observe,omitzero"` // the sender only reads, so no round waits for it
	After   *uint64 `json:"-"`                // over HTTP, wait while this round is open
}

// ParseGetRequest reads a message on a get subject.
func ParseGetRequest(data []byte) (GetRequest, *refusal.Error) {
	const longest = 4096
	var r GetRequest
	if len(data) > longest {
		return r, refusal.New(refusal.TooLarge, "the request has %d bytes, and the limit is %d", len(data), longest)
	}
	if data = bytes.TrimSpace(standardJSON(data)); len(data) == 0 {
		return r, nil
	}
	if err := json.Unmarshal(data, &r); err != nil || r.Offset < 0 || r.Count < 0 {
		return r, refusal.New(refusal.Malformed, `the request %s is not empty, nor JSON such as {"round": 7, "offset": 0, "count": 10, "format": "json"} with whole numbers from 0`, excerpt(data))
	}
	return r, r.checkFormat()
}

// ParseGetQuery reads the query of an HTTP request for parameters.
func ParseGetQuery(query url.Values) (r GetRequest, why *refusal.Error) {
	number := func(key string) *uint64 {
		if !query.Has(key) {
			return nil
		}
		n, err := strconv.ParseUint(query.Get(key), 10, 64)
		if err != nil {
			why = refusal.New(refusal.Malformed, `%s is "%s", but must be a whole number from 0`, key, excerpt([]byte(query.Get(key))))
		}
		return &n
	}
	r = GetRequest{Round: number("round"), After: number("after"), Since: number("since"), Lineage: query.Get("lineage"), Format: query.Get("format")}
	r.Observe = query.Has("observe")
	if n := number("offset"); n != nil {
		r.Offset = int(min(*n, MaxValues))
	}
	if n := number("count"); n != nil {
		r.Count = int(min(*n, MaxValues))
	}
	return r, cmp.Or(why, r.checkFormat())
}

func (r GetRequest) checkFormat() *refusal.Error {
	if r.Format != "" && r.Format != "json" && r.Format != "binary" {
		return refusal.New(refusal.Malformed, `"format" is "%s", but must be "json" or "binary"`, excerpt([]byte(r.Format)))
	}
	return nil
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
	Clients      int      `json:"clients"` // the gradients in a full round
	// Answered is true if the open round holds a gradient from the client that asked.
	Answered bool `json:"answered"`
	// Lineage changes whenever a round's number may come to stand for other parameters, as at each start.
	Lineage string `json:"lineage"`
	// Oldest is the round of the latest rollback. No gradient for an earlier one counts, whatever MaxStaleness is.
	Oldest uint64 `json:"oldest,omitzero"`
	// FrameValues counts the values in the frame that the params subject carries.
	FrameValues int `json:"frame_values,omitzero"`
	// Compression names the codec for gradients, if there is one. Exact lists the values that it must leave alone.
	Compression string      `json:"compression,omitzero"`
	Exact       []codec.Run `json:"exact,omitzero"`
	// Checksums has the CRC-32 of each integer or boolean tensor. Those do not travel, so every client needs the same already.
	Checksums map[string]uint32 `json:"checksums,omitempty"`
}

// Tensor places one named array of the model in its flat vector.
type Tensor struct {
	Name   string `json:"name"`
	Shape  []int  `json:"shape"`
	Offset int    `json:"offset"`
	// Statistic marks a tensor for which a client sends the published value less its own, in place of a gradient.
	Statistic bool `json:"statistic,omitzero"`
}
