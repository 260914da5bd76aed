package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/robustgd/alert"
)

// historyFileSize is where the history moves on to a new file. It keeps the one before, and so
// between 2,000 and 5,000 alerts.
const historyFileSize = 1 << 20

// Alert is a numbered alert in the form in which it is delivered.
type Alert struct {
	ID    uint64      `cbor:"id" json:"alert_id"`
	Event alert.Event `cbor:"event" json:"event"`
	JSON  []byte      `cbor:"json" json:"-"`
}

// LastID returns that of the last alert, or 0.
func LastID(alerts []Alert) uint64 {
	if len(alerts) == 0 {
		return 0
	}
	return alerts[len(alerts)-1].ID
}

// History is a model's latest alerts, in files of one JSON object a line after a line that gives the format.
type History struct {
	older, current string
}

// History returns the alert history of a model.
func (f Folder) History(model string) History {
	return History{f.path("models", model, "alerts.1.jsonl"), f.path("models", model, "alerts.jsonl")}
}

// Read returns the alerts in rising order.
func (h History) Read() ([]Alert, error) {
	var lines []byte
	// The newer file comes first, so that a move to a new file in between repeats alerts and skips none.
	for _, path := range []string{h.current, h.older} {
		data, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		lines = append(append(data, '\n'), lines...)
	}
	alerts, err := DecodeAlerts(lines)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", h.current, err)
	}
	return alerts, nil
}

// DecodeAlerts reads the lines of a history. One that a crash tore, or wrote a second time, is passed over.
func DecodeAlerts(lines []byte) (alerts []Alert, err error) {
	var lastID uint64
	for line := range bytes.Lines(lines) {
		var entry struct {
			Alert
			Format uint32 `json:"format"`
		}
		if json.Unmarshal(line, &entry) != nil {
			continue
		}
		if err := CheckFormat(entry.Format); err != nil {
			return nil, err
		}
		if entry.ID > lastID {
			entry.JSON = bytes.TrimSpace(line)
			alerts, lastID = append(alerts, entry.Alert), entry.ID
		}
	}
	return alerts, nil
}

// EncodeAlerts returns a whole history.
func EncodeAlerts(alerts []Alert) []byte { return appendLines(formatLine(), alerts) }

func formatLine() []byte { return fmt.Appendf(nil, `{"format":%d}`, Format) }

// appendLines puts each newline first, so that it also ends a line that was torn.
func appendLines(lines []byte, alerts []Alert) []byte {
	for _, a := range alerts {
		lines = append(append(lines, '\n'), a.JSON...)
	}
	return lines
}

// Append adds alerts and syncs them.
func (h History) Append(alerts []Alert) error {
	info, err := os.Stat(h.current)
	if err == nil && info.Size() >= historyFileSize {
		if err := os.Rename(h.current, h.older); err != nil {
			return err
		}
		err = fs.ErrNotExist
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = replaceFile(h.current, formatLine())
	}
	if err != nil {
		return err
	}
	f, err := os.OpenFile(h.current, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(appendLines(nil, alerts))
	return errors.Join(err, f.Sync(), f.Close())
}
