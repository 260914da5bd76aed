package config

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/robustgd/robustgd/internal/setting"
)

// checkAddress reports whether an address to listen on is on loopback.
func checkAddress(key, listen string, usualPort int) (loopback bool, err error) {
	host, port, err := net.SplitHostPort(listen)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || host != "" && !isHost(host) {
		return false, setting.Errorf(key, `must be a host and a port from 0 to 65535, as in "127.0.0.1:%d" or "[::]:%[1]d"`, usualPort)
	}
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || strings.EqualFold(host, "localhost"), nil
}

// parseServer takes what nats.go does, which supplies a missing scheme.
func parseServer(server string) (*url.URL, bool) {
	if !strings.Contains(server, "://") {
		server = "nats://" + server
	}
	u, err := url.Parse(server)
	if err != nil {
		return nil, false
	}
	_, badPort := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16)
	strayLogin := strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") // a password with an unescaped /, ? or #
	return u, slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) && isHost(u.Hostname()) && badPort == nil && !strayLogin
}

var hostName = regexp.MustCompile(`^[\w-]{1,63}(\.[\w-]{1,63})*\.?$`)

func isHost(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil || hostName.MatchString(name)
}
