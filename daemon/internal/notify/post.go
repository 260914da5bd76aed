package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// client follows no redirect, which would turn the POST into a GET and lose the alert.
var client = http.Client{Timeout: 10 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// errRejected marks an answer that may fault the request's body, so that the same one will never be taken.
var errRejected = errors.New("it rejects the alert")

// post sends one alert. After a failure it also returns how long the hook has asked to be left alone.
func post(ctx context.Context, hook config.Notify, object []byte) (pause time.Duration, err error) {
	url, err := hook.Address()
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(withText(object)))
	if err != nil {
		return 0, withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return 0, withoutURL(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4096) // so that the connection can be used again
	if response.StatusCode/100 == 2 {
		return 0, nil
	}
	err = fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	switch response.StatusCode {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity,
		http.StatusForbidden, http.StatusNotAcceptable: // as a firewall does that dislikes some text
		err = fmt.Errorf("%w: %w", errRejected, err)
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return time.Duration(min(seconds, 600)) * time.Second, err
}

// withoutURL words an error anew, since net/http's quote the URL or its host, and either may be the secret.
func withoutURL(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("its host name cannot be looked up")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("its certificate is not trusted here, is for another name, or is not valid by this machine's clock")
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return fmt.Errorf("it did not answer within %v", client.Timeout)
	}
	return errors.New("the connection broke, or the answer was not HTTP")
}

// brief returns an alert with the start of its message, and none of its event's own keys.
func brief(object []byte) []byte {
	var a admin.Alert
	if json.Unmarshal(object, &a) != nil {
		return object
	}
	a.Alert = alert.Alert{
		Event: a.Event, Round: a.Round, Message: fmt.Sprintf("%.120s", a.Message),
		Action: "The hook rejected the whole alert. To read it, run `robustgd alerts`.",
	}
	return jsonx.Marshal(a)
}

// inert escapes what Slack reads as markup. A zero-width space breaks the mentions and links that chat servers find in plain text.
var inert = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "](", "]\u200b(", "://", ":\u200b//")

// withText adds the key that Slack and its like show.
func withText(object []byte) []byte {
	var a admin.Alert
	if json.Unmarshal(object, &a) != nil {
		return object
	}
	text := fmt.Sprintf("[%s] %s, round %d: %s\n%.2000s\n%.1000s", a.Level, a.Model, a.Round, a.Event, a.Message, a.Action)
	if a.By != "" {
		text += "\nBy " + a.By
	}
	return fmt.Appendf(nil, `%s,"text":%s}`, bytes.TrimSuffix(object, []byte("}")), jsonx.Marshal(inert.Replace(text)))
}
