package config

import (
	"net/url"
	"os"
	"strings"

	"github.com/robustgd/robustgd/internal/setting"
)

// Notify is the web hook that gets each alert. Its URL is a secret, which no error quotes.
type Notify struct {
	URL     string `toml:"url"`
	URLFile string `toml:"url_file"`
}

// On reports whether there is a hook.
func (n Notify) On() bool { return n != Notify{} }

func (n Notify) resolve(home folder) (_ Notify, err error) {
	switch {
	case n.URL != "" && n.URLFile != "":
		return n, setting.Errorf("url_file", "stands in place of url: remove one of them")
	case strings.Contains(n.URLFile, "://"):
		return n, setting.Errorf("url_file", "must be the path of a file; a URL goes under url")
	case n.URL != "":
		_, err = n.Address()
	default:
		n.URLFile, err = home.locate("url_file", n.URLFile)
	}
	return n, err
}

// Address returns the URL of a hook that is on. It reads the file each time, so a new URL there needs no reload.
func (n Notify) Address() (string, error) {
	key, address := "url", n.URL
	if n.URLFile != "" {
		content, err := os.ReadFile(n.URLFile)
		if key, address = "url_file", string(content); err != nil {
			return "", setting.Errorf(key, "cannot be read: %v", err)
		}
	}
	address = strings.Trim(address, "\ufeff \t\r\n")
	if u, err := url.Parse(address); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return "", setting.Errorf(key, "must give one URL that starts with https:// or http://")
	}
	return address, nil
}
