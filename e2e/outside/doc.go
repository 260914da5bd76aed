// Package outside tests the daemon and the commands against software that others wrote: NATS servers with
// permissions, accounts, streams and leaf nodes, Mosquitto, mbedTLS and rustls.
package outside
