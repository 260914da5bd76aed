package transport

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestCredentialsAsShellsSaveThem(t *testing.T) {
	const text = "{\"url\":\"nats://gw:4222\",\"user\":\"a\",\"password\":\"p\"}\r\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{text, "\ufeff" + text, utf16} {
		path := filepath.Join(t.TempDir(), "a.json")
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadCredentials(path); err != nil || got != (Credentials{URL: "nats://gw:4222", User: "a", Password: "p"}) {
			t.Errorf("%q: %+v, %v", saved, got, err)
		}
	}
}
