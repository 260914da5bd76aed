package store

import (
	"fmt"
	"strings"
	"testing"
)

func alertWithID(id uint64) []Alert {
	return []Alert{{ID: id, JSON: fmt.Appendf(nil, `{"alert_id":%d,"msg":%q}`, id, strings.Repeat("x", 50_000))}}
}

func TestHistoryIsBoundedAndSurvivesATornLine(t *testing.T) {
	folder, _ := folderAtRound(t, 0)
	history := folder.History("m")
	for id := range uint64(100) {
		check(t, history.Append(alertWithID(id+1)))
	}
	rewrite(t, history.current, func(data []byte) []byte { return data[:len(data)-5] })
	for _, id := range []uint64{99, 100, 101} { // as after a restart
		check(t, history.Append(alertWithID(id)))
	}
	alerts, err := history.Read()
	check(t, err)
	if n := len(alerts); n < 20 || n > 45 || alerts[n-1].ID != 101 || alerts[0].ID != uint64(102-n) {
		t.Fatalf("%d alerts, from %d to %d", n, alerts[0].ID, alerts[n-1].ID)
	}
}
