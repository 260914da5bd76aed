package aggregate

import "github.com/robustgd/robustgd/internal/simd"

// A tileUser makes something of the same few coordinates of every row. It may overwrite the tile.
type tileUser interface {
	use(tile []simd.Row, offset, worker int)
}

// tiler is the loop of everything that works coordinate by coordinate. Each value is fetched from
// memory once, into a tile that stays in the nearest cache for all that follows.
type tiler struct {
	team  *team
	slabs slabs
	tiles [][]simd.Row // by worker

	rows [][]float32
	user tileUser
}

func newTiler(b *builder) *tiler {
	return &tiler{team: b.team, slabs: cut(b.Size, 4*simd.Lanes, mostSlabs), tiles: reserveScratch[simd.Row](b, b.inputs)}
}

// each shows every tile of rows to user.
func (t *tiler) each(rows [][]float32, user tileUser) error {
	t.rows, t.user = rows, user
	return t.team.sweep(t, t.slabs.count, 2*readCost(rows))
}

func (t *tiler) do(slab, worker int) (finite bool) {
	tile := t.tiles[worker][:len(t.rows)]
	from, to := t.slabs.bounds(slab)
	for offset := from; offset < to; offset += simd.Lanes {
		if !simd.Gather(tile, t.rows, offset) {
			return false
		}
		t.user.use(tile, offset, worker)
	}
	return true
}

// ahead names a tile that follows the one at offset, further on than simd.Gather itself looks.
func (t *tiler) ahead(offset int) simd.Ahead {
	return simd.Ahead{Vectors: t.rows, Offset: offset + 4*simd.Lanes}
}

func newNetwork(b *builder) simd.Network {
	b.bytes += simd.NetworkBytes(b.inputs)
	if b.dry {
		return simd.Network{}
	}
	return simd.NewNetwork(b.inputs)
}
