// Package cloudconfig tests cloud-config's modules in containers, and compares
// the machines that they make with those that cloud-init makes.
package cloudconfig
