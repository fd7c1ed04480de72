// Package steps owns the end-to-end tests of steps, the status and the drain.
package steps
