// Package bake tests `agent bake`, and the boots of what it has made.
package bake
