// Package examples owns the tests of examples/ and of the configurations that
// the documentation shows.
package examples
