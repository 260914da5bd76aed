package transport

import (
	"bytes"
	"cmp"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
)

// standardJSON rewrites what firmware assembles with printf into JSON of the same meaning. It ends at a C string's
// NUL, drops a comma before a closing bracket, and respells numbers such as +1., .5 and 007. Any other bare word, such
// as nan, becomes a string, which is harmless under a key that nobody reads and is refused in place of a number.
func standardJSON(text []byte) []byte {
	const space, punctuation = " \t\r\n", `,:[]{}"`
	text, _, _ = bytes.Cut(trimBOM(text), []byte{0})
	out := make([]byte, 0, len(text))
	for len(text) > 0 {
		length := bytes.IndexAny(text, space+punctuation)
		switch {
		case length < 0:
			return appendWord(out, text)
		case length > 0:
			out = appendWord(out, text[:length])
		case text[0] == '"':
			out, length = appendString(out, text)
		case text[0] == ',' && closes(bytes.TrimLeft(text[1:], space)):
			out, length = append(out, ' '), 1
		default:
			out, length = append(out, text[0]), 1
		}
		text = text[length:]
	}
	return out
}

func closes(text []byte) bool { return len(text) > 0 && (text[0] == ']' || text[0] == '}') }

// decimal has the minus sign, the digits without leading zeros, the fraction and the exponent.
var decimal = regexp.MustCompile(`^(?:(-)|\+)?(?:0*(\d+)(?:(\.\d+)|\.)?|(\.\d+))([eE][-+]?\d+)?$`)

func appendWord(out, word []byte) []byte {
	if jsontext.Value(word).IsValid() {
		return append(out, word...)
	}
	if parts := decimal.FindStringSubmatch(string(word)); parts != nil {
		return append(out, parts[1]+cmp.Or(parts[2], "0")+parts[3]+parts[4]+parts[5]...)
	}
	out, _ = jsontext.AppendQuote(out, word) // it replaces invalid UTF-8, and only reports that
	return out
}

// appendString copies the string at the start of text, and returns its length. printf escapes nothing, so a control
// character becomes a space, and a backslash that begins no escape stands for itself.
func appendString(out, text []byte) (_ []byte, length int) {
	out = append(out, '"')
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			return append(out, c), i + 1
		case c == '\\' && escape.Match(text[i:min(i+len(`\u0000`), len(text))]):
			i++
			out = append(out, c, text[i])
		case c == '\\':
			out = append(out, c, c)
		default:
			out = append(out, max(c, ' '))
		}
	}
	return out, len(text)
}

var escape = regexp.MustCompile(`^\\(["\\/bfnrt]|u[[:xdigit:]]{4})`)
