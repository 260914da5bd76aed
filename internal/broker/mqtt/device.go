package mqtt

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
	"golang.org/x/sys/unix"
)

const (
	// maxConnect bounds what a stranger can make the gateway allocate.
	maxConnect = 8 << 10
	// A write may take as long as slowestLink needs for its payload, and for what the two sockets hold before it.
	slowestLink = 250 // bytes a second
	inSockets   = 128 << 10
	// maxUnsent keeps a backlog out of the kernel. There it would grow to megabytes, hold up the answer to a ping,
	// and block the next write until a third of it had gone.
	maxUnsent = 16 << 10
	// bridgeFlag is what a Mosquitto bridge adds to the protocol's version. It asks not to get its own messages back,
	// and nobody subscribes where devices publish.
	bridgeFlag = 0x80
)

var errVersion = errors.New("it must speak MQTT 3.1.1 or 3.1")

// device is the MQTT side of a session.
type device struct {
	socket net.Conn // closing it never waits, as closing TLS can
	conn   net.Conn // socket, or TLS over it
	in     *bufio.Reader
	// patience is how long the device may send nothing; 0 leaves the deadline as it is.
	patience time.Duration
	writing  sync.Mutex
}

func newDevice(socket net.Conn, config *tls.Config) *device {
	d := &device{socket: socket, conn: socket}
	limitUnsent(socket)
	if config != nil {
		d.conn = tls.Server(socket, config)
	}
	d.in = bufio.NewReader(d)
	return d
}

// limitUnsent leaves a socket as it is if the system has no such setting.
func limitUnsent(socket net.Conn) {
	if raw, err := socket.(*net.TCPConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) })
	}
}

// Read counts any bytes as a sign of life, since one packet may take longer than the keep-alive on a slow link.
func (d *device) Read(p []byte) (int, error) {
	if d.patience > 0 {
		if err := d.conn.SetReadDeadline(time.Now().Add(d.patience)); err != nil {
			return 0, err
		}
	}
	return d.conn.Read(p)
}

// readConnect takes the first packet, and from then on holds the device to the keep-alive that it asked for.
func (d *device) readConnect(timeout time.Duration) (*packets.ConnectPacket, error) {
	if err := d.conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return nil, err
	}
	const throughVersion = 12 // bytes, with the longest length field; every CONNECT has more
	start, err := d.in.Peek(throughVersion)
	switch {
	case err != nil:
		return nil, err
	case start[0] != packets.Connect<<4:
		return nil, errors.New("it did not begin with an MQTT CONNECT; does it expect TLS, or another protocol?")
	case bytes.Contains(start, []byte("MQTT\x05")): // the rest has another layout
		return nil, d.refuse(packets.ErrRefusedBadProtocolVersion, errVersion)
	}
	packet, err := d.read(maxConnect)
	if err != nil {
		return nil, err
	}
	connect := packet.(*packets.ConnectPacket)
	connect.ProtocolVersion &^= bridgeFlag
	switch code := connect.Validate(); code {
	case packets.Accepted:
	case packets.ErrProtocolViolation:
		return nil, errVersion
	default:
		return nil, d.refuse(code, packets.ConnErrors[code])
	}
	d.patience = time.Duration(connect.Keepalive) * time.Second * 3 / 2
	return connect, d.conn.SetDeadline(time.Time{})
}

func (d *device) read(limit int) (packets.ControlPacket, error) {
	packet, err := packets.ReadPacketWithLimit(d.in, uint32(limit))
	if err != nil {
		return nil, fmt.Errorf("reading a packet: %w", err)
	}
	return packet, nil
}

// refuse answers a CONNECT with a code, and returns why.
func (d *device) refuse(code byte, why error) error {
	_ = d.write(&packets.ConnackPacket{FixedHeader: header(packets.Connack), ReturnCode: code}, 0) // it is closed next in any case
	return why
}

func (d *device) write(packet packets.ControlPacket, payloadSize int) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	allowed := time.Duration((inSockets+payloadSize)/slowestLink) * time.Second
	if err := d.conn.SetWriteDeadline(time.Now().Add(allowed)); err != nil {
		return err
	}
	return packet.Write(d.conn)
}

func header(kind byte) packets.FixedHeader { return packets.FixedHeader{MessageType: kind} }
