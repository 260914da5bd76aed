package access

import (
	"fmt"
	"time"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// expiryNotice is less than the 30 days at which ACME clients renew, so it means that a renewal has not arrived.
const expiryNotice = 21 * 24 * time.Hour

// JudgeCertificate returns the alert that fits the operator's certificate, and false if that cannot be read just now.
func JudgeCertificate(s Server, n config.NATS) (a alert.Alert, known bool) {
	a = alert.Alert{Event: alert.CertificateRenewed, Message: "the certificate has been replaced", Action: "Nothing to do."}
	if n.Cert == "" {
		return a, true
	}
	cert := s.Certificate()
	if cert.Leaf == nil {
		return a, false
	}
	end := cert.Leaf.NotAfter
	switch left := time.Until(end); {
	case left < 0:
		a.Event, a.Message = alert.CertificateExpired, "the certificate %s expired at %s, so new connections fail"
	case left < expiryNotice:
		a.Event, a.Message = alert.CertificateExpiring, "the certificate %s expires at %s, and new connections will then fail"
	default:
		return a, true
	}
	a.Message = fmt.Sprintf(a.Message, n.Cert, end.UTC().Format(time.RFC3339))
	a.Action = "The model is safe. Put a new certificate and key in the files of nats.cert and nats.key, then run `systemctl reload robustgd` or send the daemon SIGHUP."
	return a, true
}
