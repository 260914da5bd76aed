package web_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
)

func TestAReloadReachesTheMetricsThePageAndTheCertificate(t *testing.T) {
	const listeners = onLoopback + "tls = true\n" + anonymous + "listen = '127.0.0.1:0'\n"
	d := daemontest.Start(t, listeners+model("old"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(readFile(t, filepath.Join(d.Config.StateDir, "ca.pem"))))
	if verdict := d.Reload(listeners + "advertise = ['gw.example']\n" + model("m")); verdict["event"] != "reloaded" || len(d.Log.Events("restart_needed")) > 0 {
		t.Fatal(verdict)
	}
	newFleet(t, d).round(honest)

	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "gw.example"}}}
	for path, want := range map[string]string{"/metrics": `robustgd_gradients_total{model="m"} 5`, "/page.json": `"steps":1`} {
		daemontest.Eventually(t, path+" shows the new model alone", func() bool {
			body := fetch(t, client, site(d)+path).body
			return strings.Contains(body, want) && !strings.Contains(body, `"old"`)
		})
	}
}
