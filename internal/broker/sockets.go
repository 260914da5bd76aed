package broker

import (
	"math"
	"net"
	"net/netip"
	"os"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sys/unix"
)

// peers is a set of the far ends of TCP connections.
type peers map[netip.AddrPort]bool

func (p peers) has(peer netip.AddrPort) bool { return p[peer] }

func peerOf(c *server.ConnInfo) netip.AddrPort {
	from := net.JoinHostPort(c.IP, strconv.Itoa(c.Port))
	if c.IP == "" { // the MQTT gateway names a connection after its device's address
		from = c.Name
	}
	peer, _ := netip.ParseAddrPort(from)
	return netip.AddrPortFrom(peer.Addr().WithZone(""), peer.Port())
}

func (b *Broker) connections() []*server.ConnInfo { return b.list(0) }

// describe returns those of the connections that are still open.
func (b *Broker) describe(ids []uint64) (open []*server.ConnInfo) {
	for _, id := range ids {
		open = append(open, b.list(id)...)
	}
	return open
}

// list returns the open connection with an id, or all for 0.
func (b *Broker) list(id uint64) []*server.ConnInfo {
	// Connz fails only for options that these are not.
	list, _ := b.server.Connz(&server.ConnzOptions{CID: id, Username: true, Limit: math.MaxInt32})
	return list.Conns
}

// cut closes connections, and frees their queues at once.
func (b *Broker) cut(connections []*server.ConnInfo) {
	stuck := peers{}
	for _, c := range connections {
		_ = b.server.DisconnectClientByID(c.Cid) // an error means that it has already gone
		if c.Pending > 0 {
			stuck[peerOf(c)] = true
		}
	}
	if len(stuck) == 0 {
		return
	}
	resetSockets(b.Addr(), stuck.has)
	if gateway := b.mqtt.Load(); gateway != nil {
		resetSockets(gateway.Addr(), stuck.has)
	}
}

// resetOrphans frees the queues of connections that the server has closed, but is still writing to. A socket that has
// only just been accepted looks the same, so it resets those among suspects, and returns the others for the next call.
func (b *Broker) resetOrphans(suspects peers) peers {
	open, fresh := peers{}, peers{}
	for _, c := range b.connections() {
		open[peerOf(c)] = true
	}
	resetSockets(b.Addr(), func(peer netip.AddrPort) bool {
		if !open[peer] && !suspects[peer] {
			fresh[peer] = true
		}
		return !open[peer] && suspects[peer]
	})
	return fresh
}

// resetSockets ends the process's TCP connections that were accepted on a listener and whose peer is unwanted.
//
// The server closes a connection only once its write has returned. For a peer that does not read, that takes the
// whole write deadline, and what is queued stays in memory. The server has no call for its sockets, so they are
// found among the open files.
func resetSockets(listener *net.TCPAddr, unwanted func(peer netip.AddrPort) bool) {
	open, _ := os.ReadDir("/dev/fd") // without it, the write deadline ends them
	for _, entry := range open {
		number, _ := strconv.Atoi(entry.Name())
		// A duplicate stays the same socket while it is examined, even if the number is closed and used again.
		fd, err := unix.FcntlInt(uintptr(number), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			continue
		}
		local, peer := address(unix.Getsockname(fd)), address(unix.Getpeername(fd))
		accepted := int(local.Port()) == listener.Port && (listener.IP.IsUnspecified() || listener.IP.Equal(local.Addr().AsSlice()))
		if accepted && peer.IsValid() && unwanted(peer) {
			// Both fail only for a connection that has ended anyway.
			_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
			_ = unix.Shutdown(fd, unix.SHUT_RDWR)
		}
		unix.Close(fd)
	}
}

// address is zero for a file that is no IP socket.
func address(socket unix.Sockaddr, _ error) netip.AddrPort {
	switch a := socket.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr).Unmap(), uint16(a.Port))
	}
	return netip.AddrPort{}
}
