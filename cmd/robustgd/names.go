package main

import (
	"fmt"

	"github.com/robustgd/robustgd/transport"
)

// name is a model's or a client's name on the command line. It is checked before it can become part of a subject.
type name string

func (n *name) UnmarshalText(text []byte) error {
	if *n = name(text); !transport.ValidName(string(text)) {
		return fmt.Errorf("%q is not %s", text, transport.NameRule)
	}
	return nil
}

func plain(names []name) (all []string) {
	for _, n := range names {
		all = append(all, string(n))
	}
	return all
}
