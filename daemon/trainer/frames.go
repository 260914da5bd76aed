package trainer

import "github.com/robustgd/robustgd/transport"

// CachedValues is how much of a model has its frames kept. Beyond it memory counts for more than the encoding does.
const CachedValues = 4 << 20

// frameCache encodes each frame of a round once, however many clients pull it.
type frameCache struct {
	frames  map[int]*cachedFrame // by their place in the model
	scratch []byte
}

type cachedFrame struct {
	data     []byte // empty once the parameters have changed
	values   int
	finished bool
}

// forget keeps the memory for the next parameters.
func (c *frameCache) forget() {
	for _, cached := range c.frames {
		cached.data = cached.data[:0]
	}
}

// encode returns a frame of a model that is cut every stride values. The result is valid until the next call.
func (c *frameCache) encode(f transport.Frame, stride int) []byte {
	if f.Offset%stride != 0 || f.Offset >= CachedValues {
		c.scratch = f.Append(c.scratch[:0])
		return c.scratch
	}
	if c.frames == nil {
		c.frames = map[int]*cachedFrame{}
	}
	cached := c.frames[f.Offset]
	if cached == nil {
		cached = &cachedFrame{}
		c.frames[f.Offset] = cached
	}
	if len(cached.data) == 0 || cached.values != len(f.Values) || cached.finished != f.Finished {
		*cached = cachedFrame{f.Append(cached.data[:0]), len(f.Values), f.Finished}
	}
	return cached.data
}
