package shaper

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"
)

// echo sends data through a link to a server that repeats it, and returns what came back.
func echo(t *testing.T, shape Shape, data []byte, prepare func(*Link)) []byte {
	t.Helper()
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	go func() {
		if conn, err := server.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			conn.Close()
		}
	}()
	link, err := Listen(server.Addr().String(), shape)
	if err != nil {
		t.Fatal(err)
	}
	defer link.Close()
	prepare(link)
	conn, err := net.Dial("tcp", link.Address())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	go func() {
		_, _ = conn.Write(data)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	back, _ := io.ReadAll(conn)
	return back
}

func TestALinkIsNoFasterThanItsShape(t *testing.T) {
	data, began := bytes.Repeat([]byte("0123456789"), 25_000), time.Now()
	back := echo(t, Shape{Mbits: 20, RTT: 100 * time.Millisecond}, data, func(*Link) {})
	if took := time.Since(began); !bytes.Equal(back, data) || took < 200*time.Millisecond {
		t.Errorf("%d of %d bytes came back in %v", len(back), len(data), took)
	}
}

func TestFaultsStrikeTheirByte(t *testing.T) {
	for want, fault := range map[string]func(*Link){
		"0133": func(l *Link) { l.Up.FlipAt.Store(3) },
		"01":   func(l *Link) { l.Down.CutAt.Store(3) },
		"":     func(l *Link) { l.Up.Lose.Store(true) },
	} {
		if got := echo(t, Shape{}, []byte("0123"), fault); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
