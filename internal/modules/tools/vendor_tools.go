// Package tools owns the modules that hand the machine to Ansible, Chef, Puppet or Salt.
package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// runInstaller fetches a vendor's installation script, and runs it.
func runInstaller(ctx context.Context, m *module.Machine, product, address string, tries int, args []string) error {
	script, err := m.Fetch(ctx, module.Request{Method: http.MethodGet, URL: address, Tries: tries})
	if err != nil {
		return fmt.Errorf("cannot fetch %s's installer: %w", product, err)
	}
	file := path.Join(module.InstanceDir, "install-"+strings.ToLower(product))
	if err := m.Ensure(file, script, 0o700); err != nil {
		return err
	}
	m.Progress("installing " + product)
	if err := m.Spawn(ctx, bootstrap.Command{Argv: append(m.ArgvOf(file), args...)}); err != nil {
		return fmt.Errorf("%s's installer: %w", product, err)
	}
	return nil
}

// writeYAML writes a mapping in block style, which others can append to. It leaves
// the file alone where none is given.
func writeYAML(m *module.Machine, path string, mapping userdata.JSON, mode fs.FileMode) error {
	if mapping == "" {
		return nil
	}
	var value any
	if err := yaml.Unmarshal([]byte(mapping), &value); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(value), encoder.Close()); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return m.Ensure(path, text.String(), mode)
}

func optionIfSet(name, value string) []string {
	if value == "" {
		return nil
	}
	return []string{name, value}
}
