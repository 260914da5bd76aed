package shaper

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	packetBytes = 16 << 10
	// queueTime is how far a sender may run ahead of the rate. It is a router's buffer, and makes up for late timers.
	queueTime = 20 * time.Millisecond
	// maxPackets under way on a connection fill 1 Gbit/s for 130 ms.
	maxPackets = 1024
)

// Direction is one way of a link. Its fields may be used while the link runs, and positions count from its first byte, which is 1.
type Direction struct {
	Bytes  atomic.Int64 // that have entered so far
	FlipAt atomic.Int64 // flip a bit of this byte
	CutAt  atomic.Int64 // cut the connection that carries this byte
	Lose   atomic.Bool  // what enters vanishes, as if the far end were dead

	shape Shape

	mu       sync.Mutex
	freeAt   time.Time     // when all that has entered has been sent
	released chan struct{} // closed by Release; nil unless held
}

// Hold keeps back all bytes until [Direction.Release].
func (d *Direction) Hold() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.released == nil {
		d.released = make(chan struct{})
	}
}

// Release lets the bytes go on, if they are held.
func (d *Direction) Release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.released != nil {
		close(d.released)
		d.released = nil
	}
}

// packet has no data if it stands for the end of the stream.
type packet struct {
	data []byte
	due  time.Time
	cuts bool
}

// carry forwards one direction of a connection until it ends.
func (d *Direction) carry(ctx context.Context, cut func(), to, from *net.TCPConn) {
	packets := make(chan packet, maxPackets)
	go d.take(ctx, packets, from)
	for p := range packets {
		sleepUntil(ctx, p.due)
		d.awaitRelease(ctx)
		var err error
		switch {
		case ctx.Err() != nil:
		case p.data == nil:
			err = to.CloseWrite()
		default:
			_, err = to.Write(p.data)
		}
		if err != nil || p.cuts {
			cut()
		}
	}
}

// take reads no faster than the rate allows, so that the sender feels it.
func (d *Direction) take(ctx context.Context, packets chan<- packet, from *net.TCPConn) {
	defer close(packets)
	for buffer := make([]byte, packetBytes); ; {
		n, err := from.Read(buffer)
		sent := d.schedule(n)
		p := packet{due: sent.Add(d.shape.RTT / 2)}
		if err != nil {
			packets <- p
			return
		}
		p.data = slices.Clone(buffer[:n])
		start := d.Bytes.Add(int64(n)) - int64(n)
		if i := d.FlipAt.Load() - start - 1; i >= 0 && i < int64(n) {
			p.data[i] ^= 1
		}
		if i := d.CutAt.Load() - start - 1; i >= 0 && i < int64(n) {
			packets <- packet{data: p.data[:i], due: p.due, cuts: true}
			return
		}
		if !d.Lose.Load() {
			packets <- p
		}
		sleepUntil(ctx, sent.Add(-queueTime))
	}
}

// schedule returns when n more bytes will have been sent.
func (d *Direction) schedule(n int) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := time.Now(); d.freeAt.Before(now) {
		d.freeAt = now
	}
	if d.shape.Mbits > 0 {
		d.freeAt = d.freeAt.Add(time.Duration(8 * float64(n) / d.shape.Mbits * float64(time.Microsecond)))
	}
	return d.freeAt
}

func (d *Direction) awaitRelease(ctx context.Context) {
	d.mu.Lock()
	released := d.released
	d.mu.Unlock()
	if released != nil {
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
}

func sleepUntil(ctx context.Context, t time.Time) {
	if wait := time.Until(t); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}
