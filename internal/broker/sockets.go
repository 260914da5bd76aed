package broker

import (
	"net"
	"net/netip"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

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
