package daemon

import "runtime/debug"

// version is set by the linker in a release; see systemd/build.sh.
var version string

// Version returns the release's version, or else the module version that Go recorded in the binary.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
