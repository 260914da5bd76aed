// Package e2e tests the built binary as a process: killed, starved of disk, flooded, and left running.
// Each test has a quick form, and a flag that gives the full one.
package e2e
