package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/robustgd/robustgd/internal/setting"
)

// maxReported bounds the mistakes in one error.
const maxReported = 10

// source is a well-formed TOML file, and the mistakes found in it so far.
type source struct {
	path     string
	values   map[string]any
	root     *place
	mistakes []mistake
}

type mistake struct {
	line int // 0 for the file as a whole
	text string
}

// place is where a key is written, and where the keys below it are.
type place struct {
	line  int
	below map[string]*place
}

// at returns nil if the file does not have the key. So does a nil place.
func (p *place) at(key string) *place {
	if p == nil {
		return nil
	}
	return p.below[key]
}

func (p *place) has(key string) bool { return p.at(key) != nil }

func newSource(path string, raw []byte) (*source, error) {
	s := &source{path: path, root: new(place)}
	if len(raw) > maxBytes {
		return nil, fmt.Errorf("%s: a config has at most %d bytes; is this the right file?", path, maxBytes)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	if m := checkKeys(text); m != nil {
		s.mistakes = append(s.mistakes, *m)
		return nil, s.err()
	}
	if err == nil {
		err = toml.Unmarshal(text, &s.values)
	}
	if err != nil {
		s.mistakes = append(s.mistakes, syntaxMistake(text, err))
		return nil, s.err()
	}
	finder := lineFinder{text: text}
	finder.index(s.root)
	return s, nil
}

var assignment = regexp.MustCompile(`^\s*((?:[\w-]+\.)*([\w-]+))\s*[=:]`)

// syntaxMistake names the key of the line, but does not quote the line, which may hold a password.
func syntaxMistake(text []byte, err error) mistake {
	cause := strings.TrimPrefix(err.Error(), "toml: ")
	syntax, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return mistake{0, "this is not valid TOML: " + cause}
	}
	number, column := syntax.Position()
	line := bytes.SplitN(text, []byte("\n"), number+1)[number-1]
	if r, size := utf8.DecodeRune(line[column-1:]); size > 1 { // go-toml would name only its first byte
		cause = fmt.Sprintf("%#U cannot stand at column %d: use plain spaces, quotes and hyphens", r, utf8.RuneCount(line[:column]))
	}
	key := assignment.FindSubmatch(line)
	if key == nil || len(syntax.Key()) > 0 { // go-toml names a key that is set twice
		return mistake{number, "this is not valid TOML: " + cause}
	}
	if i := slices.IndexFunc(knownKeys(), func(k knownKey) bool { return k.name == string(key[2]) }); i >= 0 {
		cause += "; it takes " + describeType(knownKeys()[i].valueType)
	}
	return mistake{number, fmt.Sprintf("%s is not written as TOML needs: %s", key[1], cause)}
}

// lineFinder walks a well-formed file once, from top to bottom.
type lineFinder struct {
	text            []byte
	offset, crossed int // how far it has come, and the line ends before that
}

func (f *lineFinder) index(root *place) {
	var parser unstable.Parser
	parser.Reset(f.text)
	table := root
	for parser.NextExpression() {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			f.addKey(table, node)
		} else {
			table = f.addKey(root, node)
		}
	}
}

// addKey records a table's header or an assignment, and returns its place.
func (f *lineFinder) addKey(p *place, node *unstable.Node) *place {
	for parts := node.Key(); parts.Next(); {
		name, offset := string(parts.Node().Data), int(parts.Node().Raw.Offset)
		f.crossed += bytes.Count(f.text[f.offset:offset], []byte("\n"))
		f.offset = offset
		if !p.has(name) {
			if p.below == nil {
				p.below = make(map[string]*place)
			}
			p.below[name] = &place{line: f.crossed + 1}
		}
		p = p.below[name]
	}
	p.line = f.crossed + 1 // a table's own header counts for more than an earlier mention
	if node.Kind == unstable.KeyValue && node.Value().Kind == unstable.InlineTable {
		for entries := node.Value().Children(); entries.Next(); {
			f.addKey(p, entries.Node())
		}
	}
	return p
}

// fault records a mistake at the line of key or, if the file lacks it, of the nearest table around it.
func (s *source) fault(key []string, format string, args ...any) {
	p := s.root
	for _, name := range key {
		if !p.has(name) {
			break
		}
		p = p.at(name)
	}
	s.mistakes = append(s.mistakes, mistake{p.line, dotted(key) + " " + fmt.Sprintf(format, args...)})
}

// blame records err, if there is one, against the key that it names within table.
func (s *source) blame(err error, table ...string) {
	if e, ok := errors.AsType[*setting.Error](err); ok {
		s.fault(slices.Concat(table, strings.Split(e.Key, ".")), "%s", e.Problem)
	} else if err != nil {
		s.fault(table, "is wrong: %v", err)
	}
}

// err returns the mistakes so far, a line for each and in the order of the file, or nil.
func (s *source) err() error {
	slices.SortStableFunc(s.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for i, m := range s.mistakes {
		switch {
		case i == maxReported:
			return errors.Join(append(errs, fmt.Errorf("%s: and %d more", s.path, len(s.mistakes)-i))...)
		case m.line == 0:
			errs = append(errs, fmt.Errorf("%s: %s", s.path, shorten(m.text)))
		default:
			errs = append(errs, fmt.Errorf("%s, line %d: %s", s.path, m.line, shorten(m.text)))
		}
	}
	return errors.Join(errs...)
}

var bareKey = regexp.MustCompile(`^[\w-]+$`)

// dotted writes a key as TOML does, with any invisible character spelt out.
func dotted(key []string) string {
	parts := slices.Clone(key)
	for i, part := range parts {
		if !bareKey.MatchString(part) {
			parts[i] = strconv.QuoteToASCII(part)
		}
	}
	return strings.Join(parts, ".")
}

// firstOf returns the first of the keys that is written, or "".
func firstOf(written *place, keys ...string) string {
	if i := slices.IndexFunc(keys, written.has); i >= 0 {
		return keys[i]
	}
	return ""
}

func together(written *place, a, b string) error {
	if written.has(a) == written.has(b) {
		return nil
	}
	if written.has(b) {
		a, b = b, a
	}
	return setting.Errorf(a, "needs %s too", b)
}
