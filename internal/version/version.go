// Package version owns the release number that both binaries report.
package version

// number is set by the linker; see the Makefile.
var number = "0.0.0~dev"

// String returns the release number.
func String() string { return number }
