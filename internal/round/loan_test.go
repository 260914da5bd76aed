package round

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/robustgd/robustgd/refusal"
)

func (r *rig) lend(name string, offset, n int) (Piece, []float32, refusal.Code) {
	p := Piece{Client: name, Round: r.round, Total: r.settings.Size, Offset: offset}
	dst, out := r.Lend(r.now, p, n)
	if out.Refusal != nil {
		return p, dst, out.Refusal.Code
	}
	return p, dst, ""
}

func TestACutUploadResumesInItsSlot(t *testing.T) {
	r := newRig(t, Settings{Size: 4, Clients: 1, MinClients: 1})
	p, dst, _ := r.lend("a", 0, 4)
	r.expect(r.offer("a", 0, 0, 9, 9, 9, 9), refusal.Busy)
	p.Values = dst[:copy(dst, []float32{1, 2})]
	if out := r.Return(0, p); out.Refusal != nil || out.Received != 2 {
		t.Fatalf("the cut gave %+v", out)
	}
	p, rest, _ := r.lend("a", 2, 2)
	p.Values = rest[:copy(rest, []float32{3, 4})]
	r.Return(0, p)
	if got := r.Gradients()[0].Values; !slices.Equal(got, []float32{1, 2, 3, 4}) || &got[0] != &dst[0] {
		t.Fatalf("the round holds %v, or a copy", got)
	}
}

func TestALentSlotIsNeitherReusedNorForgotten(t *testing.T) {
	s := Settings{Size: 2, Clients: 1, MinClients: 1}
	r := newRig(t, s)
	var loans []Piece
	for i := range s.Slots() {
		p, dst, code := r.lend(fmt.Sprint("slow", i), 0, 2)
		r.expect(code, "")
		p.Values = dst[:copy(dst, []float32{7, 7})]
		loans = append(loans, p)
	}
	for range 2 {
		r.now += time.Hour
		_, _, code := r.lend("another", 0, 2)
		r.expect(code, refusal.Busy)
		r.send("quick")
		r.finish()
	}
	for _, p := range loans {
		if out := r.Return(r.now, p); out.Refusal.Code != refusal.Stale || !slices.Equal(p.Values, []float32{7, 7}) {
			t.Fatalf("a late loan holds %v, and gave %+v", p.Values, out)
		}
	}
	_, _, code := r.lend("another", 0, 2)
	if r.expect(code, ""); len(r.slots.free) != s.Slots() {
		t.Fatalf("%d slots are free", len(r.slots.free))
	}
}
