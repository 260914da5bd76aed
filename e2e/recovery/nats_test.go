package recovery

// These scenarios are about NATS servers that are not the daemon's own.

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

var overNATS = []string{"nats"}

func (s *scene) startBroker(options *server.Options) *server.Server {
	s.Helper()
	options.Host, options.Port, options.NoSigs = "127.0.0.1", server.RANDOM_PORT, true
	broker, err := server.NewServer(options)
	must.OK(s.T, err)
	broker.Start()
	s.Cleanup(broker.Shutdown)
	daemontest.Eventually(s.T, "the broker listens", func() bool { return broker.ReadyForConnections(time.Second) })
	return broker
}

func (s *scene) serveOn(broker *server.Server, keys string) {
	s.Helper()
	s.serveConfig(fmt.Sprintf("nats.url = %q\n", broker.ClientURL()) + s.model(keys))
}

// serveBehindLeaf starts a daemon on a hub, and returns a leaf node of that hub.
func (s *scene) serveBehindLeaf(hub, leaf *server.Options) *server.Server {
	s.Helper()
	address := daemontest.FreeAddress(s.T)
	tcp, err := net.ResolveTCPAddr("tcp", address)
	must.OK(s.T, err)
	hub.LeafNode = server.LeafNodeOpts{Host: "127.0.0.1", Port: tcp.Port}
	s.serveOn(s.startBroker(hub), alone)
	leaf.LeafNode.Remotes = []*server.RemoteLeafOpts{{URLs: []*url.URL{{Scheme: "nats", Host: address}}}}
	return s.startBroker(leaf)
}

// The connection outlives the daemon, so nothing but the lineage shows the change.
func TestOtherParametersAreNoticedBehindAnExistingServer(t *testing.T) {
	play(t, overNATS, []int{oneFrame, manyFrames}, func(s *scene) {
		broker := s.startBroker(&server.Options{MaxPayload: 50_000})
		s.serveOn(broker, pair)
		s.replaceHistory(s.joinAs(transport.Credentials{URL: broker.ClientURL(), User: "a"}), func(keys string) {
			s.daemon.Stop()
			s.serveOn(broker, keys)
		})
	})
}

func TestAStreamsAcknowledgementsAreNotTakenForTheDaemons(t *testing.T) {
	play(t, overNATS, []int{oneFrame, manyFrames}, func(s *scene) {
		broker := s.startBroker(&server.Options{JetStream: true, StoreDir: s.TempDir()})
		s.serveOn(broker, alone)
		creds := transport.Credentials{URL: broker.ClientURL(), User: "a"}
		js, err := jetstream.New(daemontest.Dial(s.T, creds).Conn)
		must.OK(s.T, err)
		_, err = js.CreateStream(s.Context(), jetstream.StreamConfig{Name: "all", Subjects: []string{"robustgd.>"}, Storage: jetstream.MemoryStorage})
		must.OK(s.T, err)
		s.train(s.joinAs(creds), 0, 3)
	})
}

// operator is a NATS operator with one account, and the text of a user's .creds file.
func (s *scene) operator(maxPayload int64) (options *server.Options, userCreds string) {
	s.Helper()
	newKey := func(create func() (nkeys.KeyPair, error)) (nkeys.KeyPair, string) {
		key, err := create()
		must.OK(s.T, err)
		public, err := key.PublicKey()
		must.OK(s.T, err)
		return key, public
	}
	operator, operatorID := newKey(nkeys.CreateOperator)
	account, accountID := newKey(nkeys.CreateAccount)
	user, userID := newKey(nkeys.CreateUser)

	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.Payload = maxPayload
	accountJWT, accountErr := claims.Encode(operator)
	userJWT, userErr := jwt.NewUserClaims(userID).Encode(account)
	seed, seedErr := user.Seed()
	text, textErr := jwt.FormatUserConfig(userJWT, seed)
	resolver := &server.MemAccResolver{}
	must.OK(s.T, errors.Join(accountErr, userErr, seedErr, textErr, resolver.Store(accountID, accountJWT)))
	return &server.Options{TrustedKeys: []string{operatorID}, AccountResolver: resolver}, string(text)
}

func TestASiteLogsInWithACredentialsFileAndKeepsToItsAccountsLimit(t *testing.T) {
	play(t, overNATS, []int{20_000}, func(s *scene) {
		options, userCreds := s.operator(32 << 10)
		broker, path := s.startBroker(options), filepath.Join(s.TempDir(), "user.creds")
		must.OK(s.T, os.WriteFile(path, []byte(userCreds), 0o600))
		s.serveConfig(fmt.Sprintf("nats.url = %q\nnats.creds = %q\n", broker.ClientURL(), path) + s.model(alone))
		s.train(s.joinAs(transport.Credentials{URL: broker.ClientURL(), User: "a", NATSCreds: userCreds}), 0, 3)
	})
}

// A message beyond the limit of either end would close the link between the two.
func TestASiteKeepsToTheLimitsOfALeafNodeAndItsHub(t *testing.T) {
	for name, limits := range map[string][2]int32{"small leaf": {1 << 20, 64 << 10}, "small hub": {64 << 10, 1 << 20}} {
		t.Run(name, func(t *testing.T) {
			play(t, overNATS, []int{1 << 14}, func(s *scene) {
				leaf := s.serveBehindLeaf(&server.Options{MaxPayload: limits[0]}, &server.Options{MaxPayload: limits[1]})
				a := s.joinAs(transport.Credentials{URL: leaf.ClientURL(), User: "a"})
				before, err := leaf.Leafz(nil)
				must.OK(s.T, err)
				s.train(a, 0, 3)
				if after, err := leaf.Leafz(nil); err != nil || after.NumLeafs != 1 || after.Leafs[0].ID != before.Leafs[0].ID {
					s.Errorf("the leaf node's link has closed (%v)", err)
				}
			})
		})
	}
}

// selfSigned returns a certificate for 127.0.0.1 that is its own CA, and its key, as PEM.
func (s *scene) selfSigned() (cert, key string) {
	s.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.OK(s.T, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, certErr := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	pkcs8, keyErr := x509.MarshalPKCS8PrivateKey(private)
	must.OK(s.T, errors.Join(certErr, keyErr))
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: pkcs8}))
}

func TestASiteShakesHandsFirstAndShowsItsCertificate(t *testing.T) {
	play(t, overNATS, []int{oneFrame}, func(s *scene) {
		cert, key := s.selfSigned()
		creds := transport.Credentials{User: "a", CA: cert, Cert: cert, Key: key, HandshakeFirst: true}
		config, err := creds.TLS(x509.NewCertPool())
		must.OK(s.T, err)
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, config.RootCAs
		creds.URL = s.serveBehindLeaf(&server.Options{}, &server.Options{TLSConfig: config, TLSVerify: true, TLSHandshakeFirst: true, TLSTimeout: 60}).ClientURL()
		s.train(s.joinAs(creds), 0, 1)
	})
}

func TestASiteWaitsForASlowGreeting(t *testing.T) {
	play(t, overNATS, []int{oneFrame}, func(s *scene) {
		s.serve(alone)
		creds := transport.Credentials{URL: s.connect(), User: "a"}
		s.link.Down.Hold()
		a := startSite(s.T, s.language, creds)
		daemontest.Eventually(s.T, "the site dials", func() bool { return s.link.Accepted.Load() > 0 })
		time.Sleep(2500 * time.Millisecond)
		s.link.Down.Release()
		if a.expect("round", 0, s.after(0)); s.link.Accepted.Load() != 1 {
			s.Errorf("it dialled %d times", s.link.Accepted.Load())
		}
	})
}
