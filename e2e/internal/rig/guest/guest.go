// Package guest owns the messages by which the rig runs commands in a VM. They go
// over a virtio serial port, so they depend on neither the VM's network nor its sshd.
package guest

// A Request asks for a script to be run. Its ID is never 0.
type Request struct {
	ID     int
	Script string
	Input  []byte
}

// A Reply says how a script ended. One with ID 0 announces a new boot.
type Reply struct {
	ID             int
	Stdout, Stderr []byte
	Code           int
}
