// Package examples owns the tests of examples/ and of the documentation: its
// configurations, links, commands and codes.
package examples
