package transport

import (
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

func TestAPersistentConnectionOutlastsTheUsualRetries(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := nats.Connect(listener.Addr().String(), append(Persistent(), nats.Timeout(50*time.Millisecond), nats.ReconnectWait(time.Millisecond), nats.ReconnectJitter(0, 0))...)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	time.AfterFunc(time.Minute, func() { listener.Close() })
	for tries := range 2 * nats.DefaultMaxReconnect {
		attempt, err := listener.Accept()
		if err != nil {
			t.Fatalf("it gave up after %d tries", tries)
		}
		attempt.Close()
	}
}
