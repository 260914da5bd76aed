package mqtt

import (
	"fmt"
	"strings"

	"github.com/robustgd/robustgd/transport"
)

const maxTopic = 256

var topicRule = fmt.Sprintf("a topic has at most %d bytes, and each level is %s, as in robustgd/MODEL/params/json", maxTopic, transport.NameRule)

// subscription is one of the NATS subscriptions behind a topic filter.
type subscription struct{ subject, id string }

// subjectOf returns the subject of a topic. Only names pass, so a topic cannot add to the NATS command around it.
func subjectOf(topic string, wildcards bool) (string, bool) {
	if len(topic) > maxTopic {
		return "", false
	}
	levels := strings.Split(topic, "/")
	for i, level := range levels {
		switch {
		case wildcards && level == "+":
			levels[i] = "*"
		case wildcards && level == "#" && i == len(levels)-1:
			levels[i] = ">"
		case !transport.ValidName(level):
			return "", false
		}
	}
	return strings.Join(levels, "."), true
}

// subscriptionsOf returns none for a filter that is not valid.
func subscriptionsOf(filter string) []subscription {
	subject, ok := subjectOf(filter, true)
	if !ok {
		return nil
	}
	all := []subscription{{subject, filter}}
	if parent, ok := strings.CutSuffix(subject, ".>"); ok { // a/# matches a too, and a.> does not
		all = append(all, subscription{parent, filter + "#"})
	}
	return all
}

func topicOf(subject string) string { return strings.ReplaceAll(subject, ".", "/") }
