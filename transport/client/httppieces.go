package client

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

const (
	// firstPiece values fit nginx's default limit of 1 MiB for a body.
	firstPiece, smallPiece = 250_000, 4096
	// A piece grows if it took less than quickPiece, and shrinks if it took more than slowPiece.
	quickPiece, slowPiece = time.Second, 8 * time.Second
)

// pieceSize chooses how many values of a gradient go into one request. A request that breaks is lost whole,
// and each costs a round trip, so a piece should take a few seconds.
type pieceSize struct{ values, ceiling, last int }

func newPieceSize() pieceSize { return pieceSize{values: firstPiece, ceiling: transport.MaxValues} }

// take returns the size of the next piece, of so many values that are left.
func (p *pieceSize) take(left int) int {
	p.last = min(p.values, p.ceiling, left)
	return p.last
}

// took learns from a piece that was acknowledged.
func (p *pieceSize) took(d time.Duration) {
	switch {
	case d < quickPiece:
		p.values = max(p.values, min(4*p.last, p.ceiling))
	case d > slowPiece:
		p.values = max(p.last/2, smallPiece)
	}
}

// failed learns from a piece's error. It returns errLost in place of a proxy's refusal that a smaller piece may avoid.
func (p *pieceSize) failed(err error) error {
	status, fromProxy := errors.AsType[*statusError](err)
	switch {
	case fromProxy && status.status == http.StatusRequestEntityTooLarge && p.last > 1:
		if p.ceiling = firstPiece; p.last <= firstPiece {
			p.ceiling = p.last / 2
		}
		return fmt.Errorf("%w: %w", errLost, err)
	case errors.Is(err, errBroken):
		p.values = max(p.last/2, smallPiece)
	case errors.Is(err, refusal.Quarantined), errors.Is(err, refusal.Busy):
		p.values = smallPiece // the next try may be refused too
	}
	return err
}
