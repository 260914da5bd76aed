// Package logs builds the daemon's zap logger: one JSON object a line, readable lines on a terminal,
// and priorities under the journal. Nothing is sampled away unless it goes through [Throttled].
package logs

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"
)

// TimeLayout is the form of every "ts", always in UTC.
const TimeLayout = "2006-01-02T15:04:05.000Z07:00"

// Style is the form of the lines.
type Style int

// The styles.
const (
	JSON Style = iota
	Journal
	Terminal
)

// Stderr returns a logger in the style that suits standard error.
func Stderr() *zap.Logger {
	style := JSON
	if toJournal, _ := journal.StderrIsJournalStream(); toJournal {
		style = Journal
	} else if term.IsTerminal(int(os.Stderr.Fd())) {
		style = Terminal
	}
	return New(os.Stderr, style)
}

// New returns a logger that writes to w.
func New(w io.Writer, style Style) *zap.Logger {
	config := zapcore.EncoderConfig{
		TimeKey: "ts", LevelKey: "level", MessageKey: "msg",
		EncodeLevel: zapcore.LowercaseLevelEncoder,
		EncodeTime: func(t time.Time, enc zapcore.PrimitiveArrayEncoder) {
			enc.AppendString(t.UTC().Format(TimeLayout))
		},
	}
	encoder := zapcore.NewJSONEncoder(config)
	switch style {
	case Journal:
		encoder = journalEncoder{encoder}
	case Terminal:
		config.EncodeLevel, config.EncodeTime = zapcore.CapitalColorLevelEncoder, zapcore.TimeEncoderOfLayout(time.TimeOnly)
		config.ConsoleSeparator = "  "
		encoder = terminalEncoder{zapcore.NewConsoleEncoder(config)}
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(w)), zap.InfoLevel))
}

// Event is the field that names what a line reports. Every line has one.
func Event(name string) zap.Field { return zap.String("event", name) }

// Object logs a JSON object that has its own "ts", "level" and "msg", so that the line is that same object.
func Object(log *zap.Logger, object []byte) {
	var entry zapcore.Entry
	var fields []zap.Field
	dec := jsontext.NewDecoder(bytes.NewBuffer(object))
	for _, err := dec.ReadToken(); err == nil && dec.PeekKind() == '"'; {
		var key jsontext.Token
		var value jsontext.Value
		key, _ = dec.ReadToken()
		name := key.String()
		value, err = dec.ReadValue()
		text, _ := jsontext.AppendUnquote(nil, value)
		switch name {
		case "ts":
			entry.Time, _ = time.Parse(TimeLayout, string(text))
		case "level":
			entry.Level, _ = zapcore.ParseLevel(string(text))
		case "msg":
			entry.Message = string(text)
		default:
			fields = append(fields, zap.Reflect(name, value.Clone()))
		}
	}
	entry.Time = entry.Time.Local()
	log.Core().Check(entry, nil).Write(fields...)
}

// journalEncoder starts each line with the syslog priority, which journald reads and removes.
type journalEncoder struct{ zapcore.Encoder }

func (e journalEncoder) Clone() zapcore.Encoder { return journalEncoder{e.Encoder.Clone()} }

func (e journalEncoder) EncodeEntry(entry zapcore.Entry, fields []zap.Field) (*buffer.Buffer, error) {
	line, err := e.Encoder.EncodeEntry(entry, fields)
	if err != nil {
		return nil, err
	}
	priority := journal.PriInfo
	if entry.Level == zap.WarnLevel {
		priority = journal.PriWarning
	} else if entry.Level > zap.WarnLevel {
		priority = journal.PriErr
	}
	object := line.String()
	line.Reset()
	fmt.Fprintf(line, "<%d>%s", priority, object)
	return line, nil
}

// terminalEncoder keeps a message that quotes a client from moving the cursor or starting a line of its own.
type terminalEncoder struct{ zapcore.Encoder }

func (e terminalEncoder) Clone() zapcore.Encoder { return terminalEncoder{e.Encoder.Clone()} }

func (e terminalEncoder) EncodeEntry(entry zapcore.Entry, fields []zap.Field) (*buffer.Buffer, error) {
	if strings.ContainsFunc(entry.Message, unicode.IsControl) {
		entry.Message = strconv.Quote(entry.Message)
	}
	return e.Encoder.EncodeEntry(entry, fields)
}
