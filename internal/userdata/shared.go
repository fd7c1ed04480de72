package userdata

import (
	"github.com/landfall-agent/landfall/internal/userdata/layers"
	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// What Load takes and returns, of the packages below this one.
type (
	// File is a file of settings.
	File = layers.File
	// Script is a part of user-data or vendor-data that is a program.
	Script = layers.Script
	// Finding is something wrong with the configuration.
	Finding = yamltree.Finding
	// Findings are in the order of their files and lines.
	Findings = yamltree.Findings
)

// The severities of a Finding, the limit on user-data, and the parts that "agent wrap" prints.
const (
	Error         = yamltree.Error
	Warning       = yamltree.Warning
	MaxSize       = yamltree.MaxSize
	WrappedType   = layers.WrappedType
	InstallerName = layers.InstallerName
)

// ErrNotFetched is how Input.Fetch leaves an include out with only a warning.
var ErrNotFetched = layers.ErrNotFetched

// PublicURL leaves out of a URL all that may hold a token.
func PublicURL(address string) string { return layers.PublicURL(address) }
