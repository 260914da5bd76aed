package store

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/s2"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// Snapshot is everything that a step changes. It is written and read as one checksummed unit.
type Snapshot struct {
	Round       uint64           `cbor:"round"`
	Layout      modelfile.Layout `cbor:"layout"`
	Engine      robustgd.State   `cbor:"engine"`
	Rounds      round.State      `cbor:"rounds"`
	LastAlert   uint64           `cbor:"last_alert"`
	Unsent      []Alert          `cbor:"unsent,omitempty"`
	Unnotified  int              `cbor:"unnotified,omitempty"`  // how many of the latest alerts the hook lacks
	Certificate alert.Event      `cbor:"certificate,omitempty"` // the alert about it that has not been cleared
	Experiment  Experiment       `cbor:"experiment,omitempty"`

	Vectors map[string][]float64 `cbor:"-"`
}

// ModelVector is the key of the model in [Snapshot.Vectors].
const ModelVector = optim.ModelKey

// A unit is little-endian:
//
//	header    "RGDS", format u32, sequence u64, index bytes u64, unit bytes u64, CRC-32 of those 32 bytes
//	index     CBOR: the snapshot, and the name and length of each vector; a large one is 0xff and an S2 block of that
//	vectors   float64, in the index's order
//	padding   zeros to a whole page, so that a slot's length seldom changes
//	trailer   CRC-32C of all bytes before it
//
// Later formats must keep the header, whose own checksum tells a newer format from a flipped bit.
// The two polynomials must differ: with one, every whole header would leave the same remainder, and the
// trailer would accept a new header on an old body.
const (
	unitMagic  = "RGDS"
	headerSize = 32 + crc32.Size
	pageSize   = 4096

	// A fleet's index repeats the same keys for each client, and is most of what wears a gateway's flash.
	// That of a few clients is mostly their sketches, which do not shrink.
	compressAbove  = 16 << 10
	fewClients     = 16
	compressedMark = 0xff // which starts no CBOR item

	// worthAThread is the size of a unit whose checksum repays waking a thread.
	worthAThread = 1 << 20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	padding    [pageSize]byte
	// The defaults would refuse the state of a large fleet.
	indexDecoder, _ = cbor.DecOptions{MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode()
)

type header struct {
	sequence, indexSize, size uint64
}

type index struct {
	Snapshot *Snapshot `cbor:"snapshot"`
	Names    []string  `cbor:"names"`
	Lengths  []uint64  `cbor:"lengths"`
}

// Unit is an encoded snapshot. It shares the snapshot's vectors, so write it before they change.
type Unit struct {
	parts [][]byte // all but the trailer
	size  int64
}

// Encode prepares the snapshot for writing. Of several units, the one with the highest sequence is the newest.
func (s *Snapshot) Encode(sequence uint64) (Unit, error) { return new(encoder).encode(s, sequence) }

// encoder reuses its memory, so a unit is valid until it encodes the next.
type encoder struct {
	index      bytes.Buffer
	compressed []byte
}

func (e *encoder) encode(s *Snapshot, sequence uint64) (Unit, error) {
	ix := index{Snapshot: s, Names: slices.Sorted(maps.Keys(s.Vectors))}
	u := Unit{parts: make([][]byte, 2, 3+len(ix.Names)), size: headerSize + crc32.Size}
	for _, name := range ix.Names {
		ix.Lengths = append(ix.Lengths, uint64(len(s.Vectors[name])))
		u.parts = append(u.parts, simd.Bytes(s.Vectors[name]))
	}
	e.index.Reset()
	if err := cbor.MarshalToBuffer(ix, &e.index); err != nil {
		return u, err
	}
	if u.parts[1] = e.index.Bytes(); e.index.Len() > compressAbove && max(len(s.Rounds.Clients), len(s.Engine.History.Records)) > fewClients {
		e.compressed = append(slices.Grow(e.compressed[:0], 1+s2.MaxEncodedLen(e.index.Len())), compressedMark)
		block := s2.Encode(e.compressed[1:cap(e.compressed)], e.index.Bytes())
		u.parts[1] = e.compressed[:1+len(block)]
	}
	for _, part := range u.parts {
		u.size += int64(len(part))
	}
	pad := -u.size & (pageSize - 1)
	u.parts, u.size = append(u.parts, padding[:pad]), u.size+pad

	le := binary.LittleEndian
	h := le.AppendUint32(append(make([]byte, 0, headerSize), unitMagic...), Format)
	h = le.AppendUint64(le.AppendUint64(le.AppendUint64(h, sequence), uint64(len(u.parts[1]))), uint64(u.size))
	u.parts[0] = le.AppendUint32(h, crc32.ChecksumIEEE(h))
	return u, nil
}

// Bytes returns the snapshot as a unit that [ReadSnapshot] reads, sharing no memory with it.
func (s *Snapshot) Bytes() ([]byte, error) {
	unit, err := s.Encode(1)
	if err != nil {
		return nil, err
	}
	buffer := bytes.NewBuffer(make([]byte, 0, unit.Size()))
	_, err = unit.WriteTo(buffer)
	return buffer.Bytes(), err
}

// Size returns the number of bytes that WriteTo writes.
func (u Unit) Size() int64 { return u.size }

// WriteTo implements [io.WriterTo].
func (u Unit) WriteTo(w io.Writer) (written int64, err error) {
	var sum uint32
	var summing sync.WaitGroup
	defer summing.Wait()
	if u.size < worthAThread {
		sum = u.checksum()
	} else { // the whole fleet waits for a save, so the other cores are idle
		summing.Go(func() { sum = u.checksum() })
	}
	for _, part := range u.parts {
		n, err := w.Write(part)
		if written += int64(n); err != nil {
			return written, err
		}
	}
	summing.Wait()
	n, err := w.Write(binary.LittleEndian.AppendUint32(nil, sum))
	return written + int64(n), err
}

func (u Unit) checksum() (sum uint32) {
	for _, part := range u.parts {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return sum
}

func readHeader(r io.Reader, available int64) (header, error) {
	var b [headerSize]byte
	if _, err := io.ReadFull(r, b[:]); err != nil {
		return header{}, fmt.Errorf("its header cannot be read: %w", err)
	}
	le := binary.LittleEndian
	if string(b[:4]) != unitMagic || crc32.ChecksumIEEE(b[:32]) != le.Uint32(b[32:]) {
		return header{}, errors.New("its header is damaged")
	}
	if err := CheckFormat(le.Uint32(b[4:])); err != nil {
		return header{}, err
	}
	h := header{sequence: le.Uint64(b[8:]), indexSize: le.Uint64(b[16:]), size: le.Uint64(b[24:])}
	if h.size > uint64(available) || h.size < pageSize || h.indexSize > h.size-headerSize-crc32.Size {
		return h, fmt.Errorf("it has %d bytes, and its header promises %d", available, h.size)
	}
	return h, nil
}

// ReadSnapshot decodes a unit of at most available bytes, and fails unless all of it is whole.
func ReadSnapshot(r io.Reader, available int64) (*Snapshot, error) {
	sum := crc32.New(castagnoli)
	summed := io.TeeReader(r, sum)
	h, err := readHeader(summed, available)
	if err != nil {
		return nil, err
	}
	encoded := make([]byte, h.indexSize)
	if _, err := io.ReadFull(summed, encoded); err != nil {
		return nil, err
	}
	var ix index
	if indexDecoder.Unmarshal(decompressed(encoded), &ix) != nil || ix.Snapshot == nil || len(ix.Names) != len(ix.Lengths) {
		return nil, errors.New("its index is damaged")
	}

	left := h.size - headerSize - crc32.Size - h.indexSize
	ix.Snapshot.Vectors = map[string][]float64{}
	for i, name := range ix.Names {
		if ix.Lengths[i] > left/8 {
			return nil, errors.New("its index lists more values than it holds")
		}
		vector := make([]float64, ix.Lengths[i])
		if _, err := io.ReadFull(summed, simd.Bytes(vector)); err != nil {
			return nil, err
		}
		ix.Snapshot.Vectors[name], left = vector, left-8*ix.Lengths[i]
	}
	if _, err := io.CopyN(io.Discard, summed, int64(left)); err != nil {
		return nil, err
	}
	var stored uint32
	if err := binary.Read(r, binary.LittleEndian, &stored); err != nil {
		return nil, err
	}
	if stored != sum.Sum32() {
		return nil, errors.New("its checksum is wrong")
	}
	return ix.Snapshot, nil
}

// PeekUnitSize returns the length of the unit that r starts with, or 0 if it starts with something else.
func PeekUnitSize(r *bufio.Reader) (int64, error) {
	header, err := r.Peek(headerSize)
	if err != nil || string(header[:len(unitMagic)]) != unitMagic {
		return 0, err
	}
	return int64(binary.LittleEndian.Uint64(header[24:])), nil
}

// decompressed returns the CBOR of an index, or nil if that is damaged.
func decompressed(encoded []byte) []byte {
	block, isCompressed := bytes.CutPrefix(encoded, []byte{compressedMark})
	if !isCompressed {
		return encoded
	}
	if size, err := s2.DecodedLen(block); err != nil || size>>12 > len(block) { // the checksum has not been read yet
		return nil
	}
	decoded, _ := s2.Decode(nil, block)
	return decoded
}
