// Package systemd holds the unit, the sample config and what builds the .deb and .rpm packages.
// Its only Go code is their tests.
package systemd
