package rig

import (
	"fmt"
	"path/filepath"
	"strings"
)

// A Controller is a real `landfall-controller serve`.
type Controller struct {
	*Process
	// Address is where it accepts tunnels, and Data is its --data.
	Address, Data string

	arguments []string
}

// Controller starts a controller with new data. Any arguments are added to `serve`.
func (r *Rig) Controller(arguments ...string) *Controller {
	r.t.Helper()
	return r.ControllerOn(filepath.Join(r.t.TempDir(), "data"), arguments...)
}

// ControllerOn starts a controller on the given data directory.
func (r *Rig) ControllerOn(data string, arguments ...string) *Controller {
	r.t.Helper()
	c := &Controller{Process: &Process{r: r}, Address: r.FreeAddress(), Data: data, arguments: arguments}
	c.Start()
	return c
}

// FreeAddress returns an IP:PORT on Host where nothing listens.
func (r *Rig) FreeAddress() string { return fmt.Sprintf("%s:%d", Host, 7442+r.next()) }

// Start starts the controller again after Kill, and waits until it listens.
func (c *Controller) Start() {
	r := c.r
	r.t.Helper()
	c.Process = r.Spawn(c.argv(append([]string{"serve", "--listen", c.Address}, c.arguments...))...)
	r.Eventually("the controller to listen", func() error {
		if !c.Running() {
			return fmt.Errorf("%w: %s", errHopeless, c.Wait())
		}
		conn, err := r.Dial(r.t.Context(), "tcp", c.Address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// argv puts --data before any "--", after which all belongs to another command.
func (c *Controller) argv(arguments []string) []string {
	argv := []string{c.r.Binary("landfall-controller")}
	for i, argument := range arguments {
		if argument == "--" {
			return append(append(argv, "--data", c.Data), arguments[i:]...)
		}
		argv = append(argv, argument)
	}
	return append(argv, "--data", c.Data)
}

// Spawn starts a landfall-controller command against this controller's data.
func (c *Controller) Spawn(arguments ...string) *Process {
	c.r.t.Helper()
	return c.r.Spawn(c.argv(arguments)...)
}

// Run runs a landfall-controller command to its end, as in c.Run("wait", "web-1").
func (c *Controller) Run(arguments ...string) Result {
	c.r.t.Helper()
	return c.Spawn(arguments...).Wait()
}

// Must is Run for a command that has to succeed. It returns the trimmed output.
func (c *Controller) Must(arguments ...string) string {
	c.r.t.Helper()
	return c.r.must("landfall-controller "+strings.Join(arguments, " "), c.Run(arguments...))
}

// Token returns a join token for a node.
func (c *Controller) Token(node string) string {
	c.r.t.Helper()
	return c.Must("token", "create", "--node", node)
}
