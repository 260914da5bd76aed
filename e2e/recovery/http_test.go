package recovery

// These scenarios are about what stands between an HTTP client and the daemon.

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/transport"
)

var overHTTP = []string{"http"}

func (s *scene) startProxy(handler http.Handler) *httptest.Server {
	proxy := httptest.NewServer(handler)
	s.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
	})
	return proxy
}

func (s *scene) toDaemon() *httputil.ReverseProxy {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.address()})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	return proxy
}

// tunnel answers a CONNECT by joining the client to the daemon, whatever host it names.
func (s *scene) tunnel(w http.ResponseWriter) {
	far, err := net.Dial("tcp", s.address())
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer near.Close()
		_, _ = io.Copy(near, far)
	}()
	_, _ = io.Copy(far, near)
}

// Only the proxy knows the daemon's name, so a site that went round it would get nowhere.
func TestASiteGoesThroughTheProxyOfItsEnvironment(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			play(t, overHTTP, []int{manyFrames}, func(s *scene) {
				const host = "daemon.invalid"
				s.serveConfig(fmt.Sprintf("http.tls = %t\nnats.advertise = [%q]\n", scheme == "https", host) + s.model(alone))
				forward := s.toDaemon()
				proxy := s.startProxy(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					switch {
					case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:p@ss")):
						w.WriteHeader(http.StatusProxyAuthRequired)
					case r.URL.Hostname() != host:
						w.WriteHeader(http.StatusForbidden)
					case r.Method == http.MethodConnect:
						s.tunnel(w)
					default:
						forward.ServeHTTP(w, r)
					}
				}))
				creds := s.daemon.Enrol("a", transport.RoleClient)
				creds.URL, creds.HTTP = "", scheme+"://"+host
				through := func(user string) []string {
					variable := "=http://" + user + proxy.Listener.Addr().String()
					return []string{strings.ToUpper(scheme) + "_PROXY" + variable, scheme + "_proxy" + variable, "NO_PROXY=", "no_proxy="}
				}
				startSite(s.T, s.language, creds, through("")...).expectError("407")
				s.train(s.joinAs(creds, through("me:p%40ss@")...), 0, 3)
			})
		})
	}
}

// The proxy serves the daemon under a path, limits bodies, drops ranges and lengths, and sometimes fails.
func TestASiteCopesWithAnAwkwardReverseProxy(t *testing.T) {
	play(t, overHTTP, []int{manyFrames}, func(s *scene) {
		s.serve(alone)
		var requests atomic.Int64
		var chunked atomic.Bool
		forward := s.toDaemon()
		forward.ModifyResponse = func(r *http.Response) error {
			if chunked.Load() {
				r.Header.Del("Content-Length")
			}
			return nil
		}
		proxy := s.startProxy(http.StripPrefix("/fl", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.Header.Del("Range"); {
			case r.ContentLength > 100_000:
				w.WriteHeader(http.StatusRequestEntityTooLarge)
			case requests.Add(1)%7 == 0:
				http.Error(w, "<html>try later</html>", http.StatusGatewayTimeout)
			default:
				forward.ServeHTTP(w, r)
			}
		})))
		s.link = startLink(s.T, proxy.Listener.Addr().String(), s.shape)
		startSite(s.T, s.language, transport.Credentials{URL: proxy.URL, User: "a"}).expectError("404")

		s.link.Down.CutAt.Store(100_000)
		a := s.joinAs(transport.Credentials{URL: "http://" + s.link.Address() + "/fl/", User: "a"})
		s.train(a, 0, 3)
		chunked.Store(true)
		s.train(a, 3, 6)
	})
}

// nginx holds back each request until it has all of it, refuses those over 1 MiB, and drops one whose client hangs up.
func TestASiteTrainsThroughNginxWithItsDefaults(t *testing.T) {
	play(t, overHTTP, []int{oneFrame, 600_000}, func(s *scene) {
		s.serve(alone)
		nginx := daemontest.BehindNginx(s.T, "http://"+s.address(), "location /v1/ { proxy_pass http://127.0.0.1:9642; }")
		s.link = startLink(s.T, strings.TrimPrefix(nginx, "http://"), s.shape)
		s.link.Up.CutAt.Store(6 * int64(s.size))
		s.link.Down.CutAt.Store(6 * int64(s.size))
		a := s.joinAs(transport.Credentials{URL: "http://" + s.link.Address(), User: "a"})
		s.train(a, 0, 3)
		s.daemon.Stop()
		a.say("ramp", "next")
		a.awaitLog("502")
		s.daemon.Start()
		a.expect("sent")
		a.expect("round", 4, s.after(4))
		s.train(a, 4, 5)
		a.send("ramp")
		a.say("leave")
		s.await("the last gradient arrives", func(status admin.Status) bool { return status.Round == 6 })
	})
}
