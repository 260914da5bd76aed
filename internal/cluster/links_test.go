package cluster_test

import (
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/shaper"
)

// links lead from one daemon to every server.
type links []*shaper.Link

func startLinks(t testing.TB, to servers) (all links) {
	for _, n := range to {
		link, err := shaper.Listen(n.address, shaper.Shape{})
		must.OK(t, err)
		t.Cleanup(link.Close)
		all = append(all, link)
	}
	return all
}

func (all links) url() string {
	var addresses []string
	for _, link := range all {
		addresses = append(addresses, link.Address())
	}
	return strings.Join(addresses, ",")
}

// hold keeps back what the daemon is sent, and if both is set, what it sends too.
func (all links) hold(both bool) {
	for _, link := range all {
		if link.Down.Hold(); both {
			link.Up.Hold()
		}
	}
}

// release lets the bytes go on, or drops them with their connections if cut is set.
func (all links) release(cut bool) {
	for _, link := range all {
		if cut {
			link.Cut()
		}
		link.Down.Release()
		link.Up.Release()
	}
}
