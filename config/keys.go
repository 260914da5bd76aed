package config

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

// knownKey is a key that a config may have.
type knownKey struct {
	name      string
	valueType reflect.Type
	table     []string // NAME stands for a model's name
	tableType reflect.Type
}

var knownKeys = sync.OnceValue(func() []knownKey { return keysBelow(nil, reflect.TypeFor[document]()) })

func keysBelow(table []string, tableType reflect.Type) []knownKey {
	if tableType.Kind() == reflect.Map {
		return keysBelow(append(slices.Clip(table), "NAME"), tableType.Elem())
	}
	var keys []knownKey
	fields := fieldsOf(tableType)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		valueType := fields[name].Type
		keys = append(keys, knownKey{name, valueType, table, tableType})
		if isTable(valueType) {
			keys = append(keys, keysBelow(append(slices.Clip(table), name), valueType)...)
		}
	}
	return keys
}

// otherNames are what other tools call our keys.
var otherNames = map[string]string{"lr": "step", "learning_rate": "step", "host": "listen", "port": "listen", "password": "password_file"}

// explainUnknown completes a sentence about a key that its table does not have.
func explainUnknown(name string, tableType reflect.Type) string {
	meant := strings.ToLower(fmt.Sprintf("%.64s", name))
	meant = cmp.Or(otherNames[meant], meant)

	// A key of another table is offered only if it is as good as spelt out.
	const elsewhere = 1 << 10
	distance := func(k knownKey) int {
		edits := levenshtein.ComputeDistance(meant, k.name)
		switch {
		case k.tableType == tableType:
			return 2 * edits
		case edits <= len(k.name)/4:
			return 2*edits + 1
		}
		return elsewhere + edits
	}
	nearest := slices.MinFunc(knownKeys(), func(a, b knownKey) int { return cmp.Compare(distance(a), distance(b)) })
	switch {
	case nearest.tableType == tableType:
		return "is unknown; the nearest known key is " + nearest.name
	case nearest.name == name:
		return "is unknown here; it belongs " + nearest.home()
	}
	return fmt.Sprintf("is unknown; the nearest known key is %s, which belongs %s", nearest.name, nearest.home())
}

func (k knownKey) home() string {
	if len(k.table) == 0 {
		return "at the top of the file, before the first table"
	}
	return "in [" + dotted(k.table) + "]"
}
