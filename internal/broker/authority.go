package broker

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Gateways and sensors boot with their clocks at 1970, so these certificates are valid at any time. RFC 5280
// reserves the end date for certificates that do not expire. The server's key is made anew at each start,
// and never leaves memory.
var (
	validFrom  = time.Unix(0, 0).UTC() // rustls refuses any earlier date
	validUntil = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
)

// NewAuthority makes a certificate authority, and returns its certificate and key in PEM.
func NewAuthority() (certPEM, keyPEM []byte, err error) {
	ca, err := issue(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "robustgd CA " + rand.Text()[:8]},
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, MaxPathLenZero: true,
	}, nil)
	if err != nil {
		return nil, nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(ca.PrivateKey)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), err
}

// IssueCertificate makes a server certificate for the host names and addresses that clients dial.
func IssueCertificate(caCertPEM, caKeyPEM []byte, hosts []string) (tls.Certificate, error) {
	ca, err := tls.X509KeyPair(caCertPEM, caKeyPEM)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "robustgd"},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	// mbedTLS 2.28 looks for an address only among the DNS names. They come last, since a strict client
	// may stop at the first name that is no host name.
	for _, ip := range template.IPAddresses {
		template.DNSNames = append(template.DNSNames, ip.String())
	}
	return issue(template, &ca)
}

// issue signs template, with a new key, by issuer or else by that key itself.
func issue(template *x509.Certificate, issuer *tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = validFrom, validUntil, true
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
