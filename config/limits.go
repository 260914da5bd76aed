package config

import (
	"fmt"

	"github.com/pelletier/go-toml/v2/unstable"
)

const (
	// maxKeys keeps reading quick, since go-toml compares each key with all before it.
	maxKeys     = 20_000
	maxKeyBytes = 256
)

// checkKeys returns a mistake if a file has too many keys, or too long a one. It leaves a syntax error to the decoder.
func checkKeys(text []byte) *mistake {
	var parser unstable.Parser
	var found *mistake
	var count int
	var visit func(node *unstable.Node)
	visit = func(node *unstable.Node) {
		if node.Kind == unstable.Key {
			if count++; len(node.Data) > maxKeyBytes {
				problem := fmt.Sprintf("the key that begins %.32q has %d bytes, and the limit is %d", node.Data, len(node.Data), maxKeyBytes)
				found = &mistake{parser.Shape(node.Raw).Start.Line, problem}
			} else if count > maxKeys {
				found = &mistake{0, fmt.Sprintf("a config has at most %d keys; is this the right file?", maxKeys)}
			}
		}
		for children := node.Children(); found == nil && children.Next(); {
			visit(children.Node())
		}
	}
	for parser.Reset(text); found == nil && parser.NextExpression(); {
		visit(parser.Expression())
	}
	return found
}

// shorten cuts the middle out of a message that quotes a very long value.
func shorten(message string) string {
	const kept = 300 // at each end
	if runes := []rune(message); len(runes) > 2*kept {
		return string(runes[:kept]) + " ... " + string(runes[len(runes)-kept:])
	}
	return message
}
