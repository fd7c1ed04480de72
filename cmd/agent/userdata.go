package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/host/fetch"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
)

// userDataSource is how validate and plan read a file away from the machine
// that it is for.
type userDataSource struct {
	root, distro string
	fetch        bool
}

type loadedUserData struct {
	name     string
	config   *userdata.Config
	findings userdata.Findings
	volumes  []volumes.Volume
	boot     *modules.Boot
	// baked is set for the steps that a boot of the image would skip.
	baked map[string]bool
}

func (s *userDataSource) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&s.root, "root", "", "merge the settings of the image in this `directory` (/ for this machine)")
	flags.StringVar(&s.distro, "distro", "debian", "the image's `ID` in os-release, which gives the default user and package manager")
	flags.BoolVar(&s.fetch, "fetch", false, "fetch #include URLs from the network, and not only local files; #include-once URLs are never fetched")
	command.MarkFlagsMutuallyExclusive("root", "distro")
}

func (s *userDataSource) load(command *cobra.Command, name string) (*loadedUserData, error) {
	input := userdata.Input{
		Preview: true, Fetch: s.include,
		Image:    userdata.Image{Distro: userdata.NamedDistro(s.distro)},
		Instance: userdata.Instance{Platform: "nocloud", ID: "example-id", Hostname: "example", Region: "example-region", Zone: "example-zone"},
	}
	var err error
	if input.Name, input.UserData, err = readUserDataArgument(command, name); err != nil {
		return nil, err
	}
	var root fs.FS
	var off cloudinit.Switch
	if s.root != "" {
		if _, err := os.ReadDir(s.root); err != nil {
			return nil, fmt.Errorf("cannot read the image: %w", err)
		}
		root = os.DirFS(s.root)
		if input.Image, err = userdata.ReadImage(root); errors.Is(err, fs.ErrNotExist) {
			// A link may lead somewhere once the image is the root.
			fmt.Fprintf(command.ErrOrStderr(), "warning: %s\n", status.Printable(err.Error()))
		} else if err != nil {
			return nil, err
		}
		off = cloudinit.DisabledIn(root)
		for _, user := range host.Users(root) {
			input.Image.Users = append(input.Image.Users, user.Name)
		}
	}
	loaded := &loadedUserData{name: input.Name}
	loaded.config, loaded.findings = userdata.Load(command.Context(), input)
	if !loaded.findings.HasErrors() {
		if off != "" {
			modules.DropDiskWork(loaded.config)
			loaded.findings = append(loaded.findings, userdata.Finding{Severity: userdata.Warning, Code: cloudinit.CodeDisabled, File: s.root, Message: off.Warning()})
		}
		loaded.volumes = volumes.Plan(loaded.config)
		env := modules.Env{Instance: input.Instance, Volumes: loaded.volumes, Root: root}
		if off != "" {
			loaded.boot = modules.WithoutCloudConfig(loaded.config, env)
		} else {
			loaded.boot = modules.PlanBoot(loaded.config, env, modules.Ready)
		}
		loaded.findings = append(loaded.findings, modules.Preview(loaded.config, env, loaded.boot.Steps())...)
	}
	return loaded, nil
}

// include reads local files, and the network only when asked to.
func (s *userDataSource) include(ctx context.Context, address string, once bool) ([]byte, error) {
	local := fetch.IsLocal(address)
	switch {
	case local:
	case once:
		return nil, fmt.Errorf("%w, because an #include-once URL may work only once", userdata.ErrNotFetched)
	case !s.fetch:
		return nil, fmt.Errorf("%w without --fetch", userdata.ErrNotFetched)
	}
	client := &fetch.Client{Limit: userdata.MaxSize}
	defer client.Close()
	data, err := client.Get(ctx, address)
	if local && err != nil && !errors.Is(err, fetch.ErrTooLarge) {
		return nil, fmt.Errorf("%w, because it cannot be read on this machine", userdata.ErrNotFetched)
	}
	return data, err
}

// readUserDataArgument reads a file, or standard input for "-". name is what findings call it.
func readUserDataArgument(command *cobra.Command, argument string) (name string, data []byte, err error) {
	if name = argument; argument == "-" {
		name = "stdin"
		data, err = readUserData(command.InOrStdin())
	} else {
		data, err = readUserDataFile(argument)
	}
	if err != nil {
		return "", nil, fmt.Errorf("cannot read the user-data: %w", err)
	}
	return name, data, nil
}

func readUserDataFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readUserData(file)
}

// readUserData reads one byte past the limit, which is enough for Load to refuse.
func readUserData(from io.Reader) ([]byte, error) {
	return io.ReadAll(io.LimitReader(from, userdata.MaxSize+1))
}
