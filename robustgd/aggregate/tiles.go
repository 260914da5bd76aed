package aggregate

import "github.com/robustgd/robustgd/internal/simd"

// stackRows is the room for the tiles of a user that takes several at once.
const stackRows = 30

// A tileUser makes something of the same few coordinates of every row. It may overwrite the tiles.
type tileUser interface {
	use(tiles []simd.Row, offset, worker int)
}

// tiler is the loop of everything that works coordinate by coordinate. Each value is fetched from
// memory once, into a tile that stays in the nearest cache for all that follows.
type tiler struct {
	team  *team
	slabs slabs
	tiles [][]simd.Row // by worker
	stack int          // the most tiles that the user is shown at once, end to end

	rows [][]float32
	user tileUser
}

func newTiler(b *builder) *tiler {
	tiles := reserveScratch[simd.Row](b, max(b.inputs, stackRows))
	return &tiler{team: b.team, slabs: cut(b.Size, 4*simd.Lanes, mostSlabs), tiles: tiles, stack: 1}
}

// each shows every tile of rows to user.
func (t *tiler) each(rows [][]float32, user tileUser) error {
	t.rows, t.user = rows, user
	return t.team.sweep(t, t.slabs.count, 2*readCost(rows))
}

func (t *tiler) do(slab, worker int) (finite bool) {
	tiles, n := t.tiles[worker], len(t.rows)
	from, to := t.slabs.bounds(slab)
	for offset := from; offset < to; offset += t.stack * simd.Lanes {
		stack := min(t.stack, divideUp(to-offset, simd.Lanes))
		for i := range stack {
			if !simd.Gather(tiles[i*n:], t.rows, offset+i*simd.Lanes) {
				return false
			}
		}
		t.user.use(tiles[:stack*n], offset, worker)
	}
	return true
}

// ahead names a tile that follows the one at offset, further on than simd.Gather itself looks.
func (t *tiler) ahead(offset int) simd.Ahead {
	return simd.Ahead{Vectors: t.rows, Offset: offset + 6*simd.Lanes}
}

func newNetwork(b *builder) simd.Network {
	rows := max(b.inputs, stackRows)
	b.bytes += simd.NetworkBytes(rows)
	if b.dry {
		return simd.Network{}
	}
	return simd.NewNetwork(rows)
}
