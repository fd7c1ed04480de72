// Package cloudinit owns the end-to-end tests of what other software expects of
// cloud-init: its commands, files and units.
package cloudinit
