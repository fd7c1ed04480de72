package cloudinit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/userdata"
)

type query struct {
	all, listKeys                      bool
	format                             string
	instanceData, userData, vendorData string
}

func (c *cli) newQueryCommand() *cobra.Command {
	var q query
	cmd := &cobra.Command{
		Use:   "query [NAME]",
		Short: "Print instance data, such as v1.instance_id",
		Args:  cobra.MaximumNArgs(1),
		RunE: c.run(func(cmd *cobra.Command, args []string) error {
			name := strings.Join(args, "")
			if name == "" && !q.all && !q.listKeys && q.format == "" {
				return errors.New("give a name, --all, --format or --list-keys")
			}
			data, err := c.readData(q)
			if err != nil {
				return err
			}
			text, err := q.answer(data, name)
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), text)
			}
			return err
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&q.all, "all", "a", false, "print everything")
	flags.BoolVarP(&q.listKeys, "list-keys", "l", false, "print the keys under NAME")
	flags.StringVarP(&q.format, "format", "f", "", "print a Jinja template, such as '{{ v1.region }}'")
	flags.StringVarP(&q.instanceData, "instance-data", "i", "", "read this instance-data.json")
	flags.StringVarP(&q.userData, "user-data", "u", "", "read this user-data")
	flags.StringVarP(&q.vendorData, "vendor-data", "v", "", "read this vendor-data")
	return cmd
}

func (c *cli) readData(q query) (map[string]any, error) {
	file := c.path(publicData)
	if c.privileged {
		file = c.path(sensitiveData)
	}
	file = cmp.Or(q.instanceData, file)
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the instance data ('agent status' says how far the boot is): %w", err)
	}
	var data map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&data); err != nil || data == nil {
		return nil, fmt.Errorf("%s is not a JSON object", file)
	}
	for key, file := range map[string]string{
		"userdata":   cmp.Or(q.userData, c.path(userDataFile)),
		"vendordata": cmp.Or(q.vendorData, c.path(vendorFile)),
	} {
		if data[key] = "<" + redacted + "> file:" + file; !c.privileged {
			continue
		}
		raw, err := os.ReadFile(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		data[key] = userdata.Unpack(raw)
	}
	return data, nil
}

func (q query) answer(data map[string]any, name string) (string, error) {
	if q.format != "" {
		return userdata.Render("## template: jinja\n"+q.format, userdata.TemplateNames(data))
	}
	if v1, ok := data["v1"].(map[string]any); ok {
		maps.Copy(data, v1)
	}
	value, err := lookUp(data, name)
	if err != nil {
		return "", err
	}
	if q.listKeys {
		tree, ok := value.(map[string]any)
		if !ok {
			return "", fmt.Errorf("%s has no keys to list", name)
		}
		value = strings.Join(slices.Sorted(maps.Keys(tree)), "\n")
	}
	if text, ok := value.(string); ok {
		return text, nil
	}
	text, err := marshal(value, " ")
	return string(bytes.TrimSpace(text)), err
}

func lookUp(value any, name string) (any, error) {
	if name == "" {
		return value, nil
	}
	for step := range strings.SplitSeq(name, ".") {
		tree, _ := value.(map[string]any)
		if _, exact := tree[step]; !exact {
			keys := slices.Sorted(maps.Keys(tree))
			i := slices.IndexFunc(keys, func(key string) bool { return userdata.Alias(key) == step })
			if i < 0 {
				return nil, fmt.Errorf("the instance data has no %s; --list-keys shows what it has", name)
			}
			step = keys[i]
		}
		value = tree[step]
	}
	return value, nil
}
