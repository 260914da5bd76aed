// Package recovery holds only tests. They run one list of scenarios against the Go and the Python client, over NATS
// and HTTP, so that the two recover alike. Each client is a small program, a site, that a test drives line by line:
//
//	the site prints                 and then reads, until "next" or "leave"
//	round NUMBER CRC                ramp, echo or noise: send that gradient, and print "sent"
//	finished NUMBER CRC
//	error TEXT
//
// CRC is the CRC-32 of the parameters. A site takes the path of its credentials, and logs to standard error.
package recovery
