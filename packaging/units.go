// Package packaging owns what the deb and the rpm install beside the programs. As a Go
// package it is no part of Landfall's API: it only lets `agent try` carry the units.
package packaging

import "embed"

// Units holds the agent's unit files, under systemd/.
//
//go:embed systemd/*
var Units embed.FS
