package config

import (
	"encoding"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/robustgd/robustgd/internal/setting"
)

// decode fills doc from the file's values. The decoder of go-toml would stop at the first mistake,
// speak of Go types, and refuse 1e6 for a count.
func (s *source) decode(doc *document) { s.assign(reflect.ValueOf(doc).Elem(), s.values, nil) }

func (s *source) assign(dst reflect.Value, value any, key []string) {
	if dst.Kind() == reflect.Pointer {
		dst.Set(reflect.New(dst.Type().Elem()))
		dst = dst.Elem()
	}
	fits := false
	switch value := value.(type) {
	case map[string]any:
		if fits = isTable(dst.Type()); fits {
			s.assignTable(dst, value, key)
		}
	case []any:
		if fits = dst.Kind() == reflect.Slice; fits {
			s.assignList(dst, value, key)
		}
	case string:
		fits = s.assignText(dst, value, key)
	case bool:
		if fits = dst.Kind() == reflect.Bool; fits {
			dst.SetBool(value)
		}
	case int64:
		fits = s.assignInteger(dst, value, key)
	case float64:
		fits = s.assignFloat(dst, value, key)
	}
	if !fits {
		s.fault(key, "must be %s, not %s", describeType(dst.Type()), describeValue(value))
	}
}

func (s *source) assignTable(dst reflect.Value, table map[string]any, key []string) {
	if dst.Kind() == reflect.Map {
		dst.Set(reflect.MakeMap(dst.Type()))
	}
	fields := fieldsOf(dst.Type())
	for _, name := range slices.Sorted(maps.Keys(table)) {
		inner := append(slices.Clip(key), name)
		if field, known := fields[name]; known {
			s.assignField(dst.FieldByIndex(field.Index), field.Tag, table[name], inner)
		} else if isEntry(dst.Type(), name, table[name]) {
			entry := reflect.New(dst.Type().Elem()).Elem()
			s.assign(entry, table[name], inner)
			dst.SetMapIndex(reflect.ValueOf(name), entry)
		} else {
			s.fault(inner, "%s", explainUnknown(name, dst.Type()))
		}
	}
}

// assignField lets a number whose field has the tag auto be the text "auto".
func (s *source) assignField(dst reflect.Value, tag reflect.StructTag, value any, key []string) {
	if text, isText := value.(string); isText && tag.Get("auto") != "" {
		if text != "auto" {
			s.fault(key, `must be "auto", or else %s, without quotes`, describeType(dst.Type()))
			return
		}
		value = int64(setting.Auto)
	}
	s.assign(dst, value, key)
}

// isEntry reports whether a key is one of the user's own names, for a model or a client. A model's key that was
// typed below its table of weights is not: as the weight of a client, it would go unnoticed.
func isEntry(table reflect.Type, name string, value any) bool {
	if table.Kind() != reflect.Map {
		return false
	}
	if isTable(table.Elem()) {
		_, fits := value.(map[string]any)
		return fits
	}
	_, misplaced := fieldsOf(reflect.TypeFor[modelTable]())[name]
	return !misplaced
}

func (s *source) assignList(dst reflect.Value, list []any, key []string) {
	dst.Set(reflect.MakeSlice(dst.Type(), len(list), len(list)))
	for i, item := range list {
		s.assign(dst.Index(i), item, key)
	}
}

func (s *source) assignText(dst reflect.Value, text string, key []string) bool {
	parsed, isParsed := reflect.TypeAssert[encoding.TextUnmarshaler](dst.Addr())
	switch {
	case isParsed:
		if err := parsed.UnmarshalText([]byte(text)); err != nil {
			s.fault(key, "is wrong: %v", err)
		}
	case dst.Kind() != reflect.String:
		return false
	case text == "":
		s.fault(key, "is empty: give it a value, or leave it out")
	default:
		dst.SetString(text)
	}
	return true
}

func (s *source) assignInteger(dst reflect.Value, n int64, key []string) bool {
	switch {
	case dst.CanFloat():
		dst.SetFloat(float64(n))
	case dst.CanUint() && n < 0:
		s.fault(key, "must be 0 or more, not %d", n)
	case dst.CanUint() && !dst.OverflowUint(uint64(n)):
		dst.SetUint(uint64(n))
	case dst.CanInt() && !dst.OverflowInt(n):
		dst.SetInt(n)
	case dst.CanInt() || dst.CanUint():
		s.fault(key, "is out of range: %d", n)
	default:
		return false
	}
	return true
}

func (s *source) assignFloat(dst reflect.Value, v float64, key []string) bool {
	switch {
	case dst.CanFloat():
		dst.SetFloat(v)
	case !dst.CanInt() && !dst.CanUint():
		return false
	case v != math.Trunc(v):
		s.fault(key, "must be a whole number, not %v", v)
	case math.Abs(v) >= 1<<63:
		s.fault(key, "is out of range: %v", v)
	default:
		return s.assignInteger(dst, int64(v), key)
	}
	return true
}

var durationType = reflect.TypeFor[setting.Duration]()

func isTable(t reflect.Type) bool {
	return t.Kind() == reflect.Map || t.Kind() == reflect.Struct && t != durationType
}

// fieldsOf returns the keys of a table, which are none if the user names its entries.
func fieldsOf(table reflect.Type) map[string]reflect.StructField {
	fields := make(map[string]reflect.StructField)
	if table.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(table) {
			if name := field.Tag.Get("toml"); name != "" && name != "-" {
				fields[name] = field
			}
		}
	}
	return fields
}

func describeType(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Pointer:
		return describeType(t.Elem())
	case t == durationType:
		return `a duration in quotes, such as "30s"`
	case isTable(t):
		return "a table, with its name in single brackets"
	case t.Kind() == reflect.Slice:
		return `a list, such as ["a", "b"]`
	case t.Kind() == reflect.String:
		return `text in "quotes"`
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Float64:
		return "a number, such as 0.5"
	}
	return "a whole number"
}

// describeValue never quotes the value, which may hold a password.
func describeValue(value any) string {
	switch value.(type) {
	case map[string]any:
		return "a table"
	case []any:
		return "a list"
	case string:
		return "text in quotes"
	case bool:
		return "true or false"
	case int64, float64:
		return "a number"
	}
	return "a date or time"
}
