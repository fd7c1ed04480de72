// Package platform owns where a machine's identity and user-data come from: telling
// the platform from local evidence, reading it, and keeping the last good copy.
package platform

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/host/fetch"
	"github.com/landfall-agent/landfall/internal/network"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/systemd"
)

// sources are tried in order, so that a seed wins over the cloud it is attached in.
// EC2 is the last cloud, because a random UUID can look like one of its own.
func sources() []source {
	return []source{
		noCloud(),
		configDrive(),
		lxd(),
		digitalOcean(),
		azure(),
		vmware(),
		gce(),
		openStack(),
		vultr(),
		scaleway(),
		hetzner(),
		oracle(),
		akamai(),
		ec2(),
		none(),
	}
}

// source is one platform.
type source struct {
	// name is cloud-init's, in lower case. Settings may also use an alias.
	name    string
	aliases []string
	// detect looks at local evidence only. It is nil for a seed, whose read does the looking.
	detect func(*machine) bool
	// serial returns what the firmware calls this instance, where that outlasts the firmware's UUID.
	serial func(*machine) string
	// read returns errAbsent if, on a closer look, this is not the platform.
	read func(context.Context, *session) (*result, error)
	// networkEveryBoot is set where cloud-init writes the network's files at each boot.
	networkEveryBoot bool
	// notices returns nil for an instance that cannot be preempted, by its metadata.
	notices        func(m *machine, meta tree) *noticePoll
	publishHostKey func(ctx context.Context, s *session, kind, key string) error
}

var errAbsent = errors.New("not this platform")

func errNoData(src source) error {
	return fmt.Errorf("the settings name the platform %s, but it has no data for this machine", src.name)
}

// result is what a source has read.
type result struct {
	Data
	// network is nil where the platform has no description, or networkErr says what is wrong with it.
	network    *network.Config
	networkErr error
	// private is what the source wants kept with the last good copy.
	private json.RawMessage
	// onDrive is set when the data came from a seed drive.
	onDrive bool
	// acknowledge tells the platform that its data is safe on disk. It is called at
	// each boot until it has once succeeded, or with acknowledgeAlways after that too.
	acknowledge       func(context.Context) error
	acknowledgeAlways bool
}

// Data is what a platform gives a machine.
type Data struct {
	Instance userdata.Instance
	UserData []byte
	// VendorData is in rising order of precedence.
	VendorData [][]byte
	// Config is cloud-config that stands for the platform's own settings.
	Config []byte
}

// Options are what Discover needs. The functions may be nil.
type Options struct {
	// StateDir belongs to this package.
	StateDir string
	// Image is the image's settings.
	Image   *userdata.Config
	Systemd *systemd.Manager
	// NetworkWritten is called when the network's files are written and this package
	// needs the network service. Otherwise it is for the caller to let that start.
	NetworkWritten func()
	// Waiting says what holds things up.
	Waiting func(code, reason string)
	Warn    func(status.Warning)
}

// Discover identifies the platform, sets up the network, and reads the platform's
// data, trying until ctx ends. If it cannot be read and this machine has read it
// before, the last good copy is returned. A machine with no platform gets nil.
func Discover(ctx context.Context, opts Options) (*Data, error) {
	return newSession(opts).discover(ctx)
}

func (s *session) discover(ctx context.Context) (*Data, error) {
	data, err := s.identify(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	s.warnOfUnusedSettings(data)
	if data == nil {
		// Whatever is wrong, someone must be able to get in and see.
		s.applyNetwork(ctx, network.Request{})
	}
	return data, err
}

func (s *session) identify(ctx context.Context) (*Data, error) {
	candidates, err := s.candidates()
	if err != nil || len(candidates) == 0 {
		return nil, err
	}
	s.loadLast(candidates)
	if s.trusted() {
		return s.useLast(ctx, nil), nil
	}
	candidates = s.keepToNewer(candidates)
	if err := s.findDrives(ctx, candidates); err != nil {
		return nil, err
	}
	var broken error
	for _, src := range candidates {
		r, err := s.try(ctx, src)
		switch {
		case err == nil:
			s.skipSeed(broken)
			return s.accept(ctx, src, r), nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case s.last != nil && (s.last.Platform == src.name || src.detect != nil && !errors.Is(err, errAbsent)):
			s.skipSeed(broken)
			// Going on to another platform would give the machine a new identity.
			return s.useLast(ctx, err), nil
		case errors.Is(err, errAbsent):
		case src.detect != nil:
			return nil, errors.Join(broken, err)
		default:
			broken = errors.Join(broken, err)
		}
	}
	if s.forced && broken == nil {
		broken = errNoData(candidates[0])
	}
	return nil, errors.Join(broken, s.damage)
}

func (s *session) skipSeed(brokenSeed error) {
	if brokenSeed != nil {
		s.warn("seed_invalid", "%v", brokenSeed)
	}
}

func (s *session) try(ctx context.Context, src source) (r *result, err error) {
	// The same data would crash each restart of the daemon.
	defer func() {
		if cause := recover(); cause != nil {
			r, err = nil, fmt.Errorf("%s: its data could not be parsed, which is a bug in Landfall: %v", src.name, cause)
		}
	}()
	if src.detect != nil && !s.forced && !src.detect(s.machine) {
		return nil, errAbsent
	}
	s.source = src
	defer s.disconnect()
	r, err = src.read(ctx, s)
	if errors.Is(err, errAbsent) && s.forced && s.last == nil && s.damage == nil && !s.readOnly {
		if err = s.awaitForcedSeed(ctx, src); err == nil {
			r, err = src.read(ctx, s)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", src.name, err)
	}
	r.Instance.Platform = src.name
	if err := s.normalize(r); err != nil {
		return nil, fmt.Errorf("%s: %w", src.name, err)
	}
	return r, nil
}

// candidates returns the platforms that the settings allow.
func (s *session) candidates() ([]source, error) {
	all := sources()
	if forced := s.namedPlatform(); forced != "" {
		n := slices.IndexFunc(all, named(forced))
		if n < 0 {
			return nil, fmt.Errorf("there is no platform %q: set landfall.platform or ds= to one of %s", forced, strings.Join(platformNames(), ", "))
		}
		s.forced = all[n].name != noneName
		return all[n : n+1], nil
	}
	list := s.Image.DatasourceList
	if len(list) == 0 {
		return all, nil
	}
	var listed []source
	for _, name := range list {
		if n := slices.IndexFunc(all, named(name)); n >= 0 {
			listed = append(listed, all[n])
		}
	}
	// As in cloud-init, a list of one names the platform outright. A seed still has to be found.
	s.forced = len(list) == 1 && len(listed) == 1 && listed[0].detect != nil
	return listed, nil
}

// namedPlatform returns the one that the settings name outright, if any.
func (s *session) namedPlatform() string {
	name, _ := parseSeedLine(s.machine.commandLine())
	return cmp.Or(name, s.Image.Landfall.Platform)
}

func named(name string) func(source) bool {
	name = strings.ToLower(name)
	return func(src source) bool { return src.name == name || slices.Contains(src.aliases, name) }
}

// platformNames returns the values that the setting landfall.platform takes.
func platformNames() []string {
	var names []string
	for _, src := range sources() {
		names = append(names, src.name)
	}
	return names
}

// accept stores what was read, and acts on it.
func (s *session) accept(ctx context.Context, src source, r *result) *Data {
	next := s.store(r)
	s.applyNetwork(ctx, network.Request{
		Instance: r.Instance.ID, Config: r.network, Problem: r.networkErr,
		EveryBoot: s.policy(r.Instance.ID).networkEveryBoot(src), Primary: s.dialer.answeredOn(), WasNameless: src.name == noneName,
	})
	if r.acknowledge != nil && next != nil && (!next.Acknowledged || r.acknowledgeAlways) {
		s.releaseNetwork()
		defer s.disconnect()
		if err := r.acknowledge(ctx); err != nil {
			s.warn("platform_not_told", "%s: %v", src.name, err)
		} else {
			next.Acknowledged = true
			s.save(next)
		}
	}
	return &r.Data
}

// useLast stands in for a platform that failed, or with no error for one that is not to be asked.
func (s *session) useLast(ctx context.Context, why error) *Data {
	last := s.last
	switch {
	case why == nil || errors.Is(why, fetch.ErrProhibited): // as disable_ec2_metadata asks
	case errors.Is(why, errAbsent):
		s.warn("platform_gone", "%s no longer offers its data; the copy from an earlier boot is used", last.Platform)
		if last.OnDrive {
			last.OnDrive = false // later boots need not wait for it
			s.save(last)
		}
	default:
		s.warn("platform_unreadable", "%v; the copy from an earlier boot is used", why)
	}
	s.applyNetwork(ctx, network.Request{Instance: last.InstanceID})
	data := last.data()
	s.sanitize(&data.Instance) // an earlier release may have stored it
	return data
}
