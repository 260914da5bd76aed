package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// moment is a time on the command line: so long ago, or a date.
type moment struct{ time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	typed := string(text)
	ago, err := time.ParseDuration(typed)
	if days, isDays := strings.CutSuffix(typed, "d"); isDays {
		var count uint64
		count, err = strconv.ParseUint(days, 10, 16)
		ago = time.Duration(count) * 24 * time.Hour
	}
	if err == nil {
		m.Time = time.Now().Add(-ago.Abs())
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if m.Time, err = time.ParseInLocation(layout, strings.Replace(typed, " ", "T", 1), time.Local); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%.40q is neither a span such as 90m or 7d, nor a time such as 2026-03-01 or 2026-03-01T08:00", typed)
}
