package outside

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/internal/testneed"
	"github.com/robustgd/robustgd/transport"
)

const withTLS = "nats = {mqtt = '127.0.0.1:0', tls = true}\n"

// earlierAuthority returns a CA as earlier versions made them, valid from the last day of 1969.
func earlierAuthority(t *testing.T) store.Authority {
	cert, key, err := broker.NewAuthority()
	must.OK(t, err)
	ca, err := tls.X509KeyPair(cert, key)
	must.OK(t, err)
	ca.Leaf.NotBefore = time.Unix(0, 0).AddDate(0, 0, -1)
	der, err := x509.CreateCertificate(rand.Reader, ca.Leaf, ca.Leaf, ca.Leaf.PublicKey, ca.PrivateKey)
	must.OK(t, err)
	return store.Authority{Cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), Key: string(key)}
}

// underEachAuthority checks a daemon with a new CA, and one with a CA that is already in devices.
func underEachAuthority(t *testing.T, check func(creds transport.Credentials, caFile string)) {
	for _, earlier := range []bool{false, true} {
		d := daemontest.New(t, withTLS+withHTTP+"http.tls = true\n"+model(1))
		ca := earlierAuthority(t)
		if earlier {
			must.OK(t, os.MkdirAll(d.Config.StateDir, 0o700))
			must.OK(t, store.Folder(d.Config.StateDir).SaveAuthority(ca))
		}
		d.Start()
		creds := d.Enrol("a", transport.RoleClient)
		if (creds.CA == ca.Cert) != earlier {
			t.Fatal("the daemon has replaced its CA")
		}
		check(creds, writeFile(t, creds.CA))
	}
}

func port(t *testing.T, address string) string {
	u, err := url.Parse(address)
	must.OK(t, err)
	return u.Port()
}

// xh is an HTTP client that is built on rustls.
func TestRustlsTrustsTheCertificate(t *testing.T) {
	t.Parallel()
	xh := testneed.Program(t, "xh")
	underEachAuthority(t, func(creds transport.Credentials, caFile string) {
		for _, host := range []string{"127.0.0.1", "localhost"} {
			get := exec.Command(xh, "--ignore-stdin", "--body", "--verify", caFile, fmt.Sprintf("https://%s:%s/healthz", host, port(t, creds.HTTP)))
			get.Env = []string{"HOME=" + t.TempDir()} // no proxy, and no settings of the user's
			if out, err := get.CombinedOutput(); err != nil || !strings.HasPrefix(string(out), "ok") {
				t.Errorf("%s: %v: %s", host, err, out)
			}
		}
	})
}

func TestMbedTLSTrustsTheCertificateAtAnAddress(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/usr/include/mbedtls/ssl.h"); err != nil {
		testneed.Missing(t, err)
	}
	client := filepath.Join(t.TempDir(), "client")
	build := exec.Command(testneed.Program(t, "gcc"), "-o", client, "testdata/mbedtls_client.c", "-lmbedtls", "-lmbedx509", "-lmbedcrypto")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	underEachAuthority(t, func(creds transport.Credentials, caFile string) {
		// The client always dials loopback, and only expects these names.
		for name, fits := range map[string]bool{"127.0.0.1": true, "localhost": true, "127.0.0.2": false} {
			out, err := exec.Command(client, caFile, port(t, creds.MQTT), name).CombinedOutput()
			if fits != (err == nil) || !fits && !strings.Contains(string(out), "does not match") {
				t.Errorf("%s: %v: %s", name, err, out)
			}
		}
	})
}
