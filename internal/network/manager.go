package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/systemd"
)

// doneFile holds the instance whose network has been set up in this boot.
const doneFile = host.RunDir + "/network-done"

// Manager configures this machine's network. Whatever goes wrong is a warning: the
// boot goes on, on DHCP if need be.
type Manager struct {
	StateDir string
	Systemd  *systemd.Manager
	// Renderers names the services that the image prefers.
	Renderers []string
	Warn      func(status.Warning)

	// settled is set once udev has been waited for, and prepared once DHCP has been
	// started in order to fetch metadata.
	settled, prepared bool
	// newer is set if the record is a later release's.
	newer error
}

// Request asks for an instance's network.
type Request struct {
	// Instance is empty for a machine that has no platform.
	Instance string
	// Config is nil when there is no description, which means DHCP on the first NIC.
	Config *Config
	// Problem is why the description could not be read.
	Problem error
	// EveryBoot writes the files again for an instance that already has them.
	EveryBoot bool
	// Primary names the NIC that led to the platform, if that was not left to the kernel.
	Primary string
	// Stranger means that the files on disk were written for another machine.
	Stranger bool
	// WasNameless means that files written without an instance id are this instance's too.
	WasNameless bool
}

// keeps reports whether the files that are there should stay, if they fit the machine.
func (r Request) keeps(last *record) bool {
	switch {
	case last == nil:
		return false
	case r.Config == nil && r.Instance == "":
		return !r.Stranger // nothing better is known
	case r.Config != nil && last.Faulty != "" && last.Faulty != r.Config.faults():
		return false // it has been fixed
	default:
		own := last.Instance == r.Instance || r.WasNameless && last.Instance == "" && !r.Stranger
		return own && (!r.EveryBoot || r.Config == nil)
	}
}

// Reach is what a platform needs in order to be asked for its description.
type Reach struct {
	// Stranger means that the files on disk were written for another machine.
	Stranger bool
	// AllNICs runs DHCP on each NIC, since any of them may be the one.
	AllNICs bool
	// LinkLocal is for a platform with no DHCP.
	LinkLocal bool
}

// Prepare gets enough of a network to fetch metadata: the last boot's where that
// fits, or else DHCP or a link-local address. In the last case it returns what takes
// the address away, and no network service may start before that is called.
func (m *Manager) Prepare(ctx context.Context, reach Reach) (undo func()) {
	links, err := m.awaitLinks(ctx, true, func(links []link) bool { return len(links) > 0 })
	if err != nil || len(links) == 0 {
		m.report(err)
		return nil
	}
	if _, err := os.Stat(doneFile); err == nil || m.keepNewer(ctx) {
		return nil
	}
	switch last := m.lastRecord("", links); {
	case last.fits(links) && !reach.Stranger:
		err = m.resume(ctx, last)
	case reach.LinkLocal && !links[0].addressed:
		undo, err = addLinkLocal(links[0].name)
	case reach.AllNICs:
		err = m.fallBack(ctx, &record{}, last, standalone(links))
	default:
		err = m.fallBack(ctx, &record{}, last, links[:1])
	}
	m.report(err)
	return undo
}

// PrepareAll is for a platform that does not answer through the first NIC. It runs DHCP
// on the others too, unless they are described, and returns the names of all. It
// returns nil if there is no other.
func (m *Manager) PrepareAll(ctx context.Context) []string {
	links, err := listLinks()
	if links = standalone(links); err != nil || len(links) < 2 {
		return nil
	}
	if last := m.load(); last != nil && last.Fallback {
		m.report(m.fallBack(ctx, &record{}, last, links))
	}
	var names []string
	for _, l := range links {
		names = append(names, l.name)
	}
	return names
}

// standalone returns the NICs that may run DHCP.
func standalone(links []link) []link {
	var kept []link
	for _, l := range links {
		if !l.enslaved && !slices.ContainsFunc(kept, func(k link) bool { return k.mac == l.mac }) {
			kept = append(kept, l)
		}
	}
	return kept
}

// keepNewer runs the network from the files of a later release, if there are any.
func (m *Manager) keepNewer(ctx context.Context) bool {
	if m.load(); m.newer == nil || !anyExists("", RenderedFiles()...) {
		return false
	}
	if s, err := chooseService("", m.Renderers); err == nil {
		m.report(startService(ctx, m.Systemd, s.name()))
	}
	return true
}

// Apply writes the network's files if this instance has none yet, names the links,
// and sees that the network service runs.
func (m *Manager) Apply(ctx context.Context, r Request) {
	if r.Config != nil && r.Config.Disabled {
		return
	}
	if done, err := os.ReadFile(doneFile); !m.keepNewer(ctx) && (err != nil || string(done) != r.Instance) {
		m.report(m.apply(ctx, r))
	}
	if m.newer != nil {
		m.Warn(status.Warning{Code: "network_record_newer", Message: m.newer.Error()})
	}
	if r.Problem != nil {
		m.Warn(invalid(r.Problem))
	} else if last := m.load(); last != nil {
		for _, warning := range last.Warnings {
			m.Warn(warning)
		}
	}
	if ctx.Err() == nil {
		_ = os.WriteFile(doneFile, []byte(r.Instance), 0o600)
	}
}

func (m *Manager) apply(ctx context.Context, r Request) error {
	links, err := m.awaitLinks(ctx, false, func(links []link) bool { return len(links) > 0 })
	if err != nil || len(links) == 0 && r.Config == nil {
		return err
	}
	last := m.lastRecord(r.Instance, links)
	if r.keeps(last) {
		if links, err = m.awaitLinks(ctx, !last.Fallback, last.fits); err != nil {
			return err
		}
		// A description that has been fixed, or whose NIC has come, gets another try.
		if last.fits(links) && (!last.Fallback || r.Config == nil) {
			return errors.Join(m.resume(ctx, last), last.save(m.StateDir))
		}
	}
	next := &record{Instance: r.Instance}
	if r.Config != nil {
		problem := m.describe(ctx, next, last, r.Config)
		if problem == nil || ctx.Err() != nil {
			return problem
		}
		next = &record{Instance: r.Instance, Warnings: []status.Warning{invalid(problem)}}
		if links, err = listLinks(); err != nil || len(links) == 0 {
			return errors.Join(problem, err)
		}
	}
	if len(links) == 0 {
		return nil
	}
	primary := max(slices.IndexFunc(links, func(l link) bool { return l.name == r.Primary }), 0)
	return m.fallBack(ctx, next, last, links[primary:primary+1])
}

func (m *Manager) lastRecord(instance string, links []link) *record {
	if last := m.load(); last != nil {
		return last
	}
	return adopt("", instance, links)
}

// resume runs the network from the files that are there.
func (m *Manager) resume(ctx context.Context, last *record) error {
	links, err := m.awaitLinks(ctx, false, func(links []link) bool {
		return !slices.ContainsFunc(last.NICs, func(p pin) bool { return p.link(links) == nil })
	})
	if err != nil {
		return err
	}
	if name, err := os.Hostname(); err == nil {
		declineLeasedNames(ctx, "", name)
	}
	return errors.Join(renameLinks(last.renames(links)), startService(ctx, m.Systemd, last.Service))
}

// describe puts a description into effect, or says why that cannot be done.
func (m *Manager) describe(ctx context.Context, next, last *record, c *Config) (err error) {
	defer recoverAs(&err, "it could not be rendered")
	links, err := m.awaitLinks(ctx, true, func(links []link) bool { return len(bind(c, links).missing) == 0 })
	if err != nil {
		return err
	}
	b := bind(c, links)
	if len(b.missing) > 0 {
		problem := fmt.Errorf("the machine has no NIC %s; it has %s", strings.Join(b.missing, " or "), describeLinks(links))
		if len(b.found) == 0 {
			return problem
		}
		next.Warnings = append(next.Warnings, status.Warning{Code: "network_nic_missing", Message: problem.Error()})
	}
	s, err := chooseService("", m.Renderers)
	if err != nil {
		return err
	}
	if len(c.unknown) > 0 && (s.name() != netplan || c.netplan == nil) {
		message := "these network settings are not applied: " + strings.Join(c.unknown, ", ")
		next.Warnings = append(next.Warnings, status.Warning{Code: "network_key_ignored", Message: message})
	}
	if len(c.skipped) > 0 {
		next.ignoreOptions(c, c.skipped)
	}
	// Restarting the service for the same result would only cost a second lease.
	same := last != nil && last.Fallback && last.Instance == "" && last.Service == s.name() && m.prepared && b.onlyDHCPOn(last.NICs)
	err = m.install(ctx, next, s, b, same)
	// netplan refuses a whole file for one key. What is understood here is better than DHCP.
	addressed := slices.ContainsFunc(c.Interfaces, func(i Interface) bool { return i.addressed() })
	if err != nil && ctx.Err() == nil && s.name() == netplan && c.netplan != nil && addressed {
		next.ignoreOptions(c, append([]string{err.Error()}, c.unknown...))
		b.config.netplan = nil
		return m.install(ctx, next, s, b, false)
	}
	return err
}

// fallBack runs DHCP on links, unless the image configures the first one itself.
func (m *Manager) fallBack(ctx context.Context, next, last *record, links []link) error {
	first := links[0]
	if last != nil && last.Fallback && last.fits(links[:1]) && len(last.NICs) == len(links) && anyExists("", RenderedFiles()...) {
		next.Service, next.Fallback, next.NICs, next.Present = last.Service, true, last.NICs, last.Present
		return errors.Join(m.resume(ctx, next), next.save(m.StateDir))
	}
	owner := claimant("", first)
	// An address that no file of ours explains comes from the initramfs or a container's manager.
	// If it is a lease, as dracut leaves one unasked, no one would renew it.
	if owner != nil || first.fixed && m.load() == nil {
		return m.leaveAlone(ctx, next, owner)
	}
	s, err := chooseService("", m.Renderers)
	if err != nil {
		return err
	}
	c := &Config{}
	for _, l := range links {
		c.addDHCP(s, l.mac, l == first)
	}
	all, err := listLinks()
	if err != nil {
		return err
	}
	next.Fallback = true
	m.prepared = next.Instance == ""
	return m.install(ctx, next, s, bind(c, all), false)
}

// leaveAlone takes away what was written for another instance, and writes nothing.
func (m *Manager) leaveAlone(ctx context.Context, next *record, owner *service) error {
	for _, warning := range next.Warnings {
		m.Warn(warning)
	}
	if owner == nil {
		return nil
	}
	if m.load() != nil {
		remove := func() error { return errors.Join(writeFiles(ctx, "", nil), os.Remove(recordPath(m.StateDir))) }
		if err := replaceFiles(ctx, m.Systemd, owner.name(), &Config{}, remove); err != nil {
			return err
		}
	}
	return startService(ctx, m.Systemd, owner.name())
}

func (m *Manager) install(ctx context.Context, next *record, s *service, b binding, inEffect bool) error {
	files, err := s.render(b.config)
	if err != nil {
		return err
	}
	write := func() error { return errors.Join(renameLinks(b.renames), writeFiles(ctx, "", files)) }
	if inEffect || len(b.renames) == 0 && filesCurrent("", files) {
		err = write()
	} else {
		before := readFiles("")
		if err = replaceFiles(ctx, m.Systemd, s.name(), b.config, write); err != nil {
			// One file that netplan refuses would take the image's own down with it.
			_ = replaceFiles(ctx, m.Systemd, s.name(), &Config{}, func() error { return writeFiles(ctx, "", before) })
		}
	}
	if err != nil {
		return err
	}
	next.Service, next.NICs, next.Present = s.name(), b.pins, b.present
	// The network runs even if the record cannot be written.
	m.report(errors.Join(startService(ctx, m.Systemd, s.name()), next.save(m.StateDir)))
	return nil
}

func (m *Manager) report(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		m.Warn(status.Warning{Code: "network_failed", Message: "cannot configure the network: " + status.Printable(err.Error())})
	}
}

func invalid(problem error) status.Warning {
	return status.Warning{Code: "network_invalid", Message: "the network's description is not used: " + status.Printable(problem.Error())}
}

func (r *record) ignoreOptions(c *Config, problems []string) {
	message := "the network is configured without what is wrong here: " + status.Printable(strings.Join(problems, "; "))
	r.Faulty, r.Warnings = c.faults(), append(r.Warnings, status.Warning{Code: "network_option_ignored", Message: message})
}

// recoverAs makes an error of a panic, since the same description would crash each restart of the daemon.
func recoverAs(err *error, what string) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s, which is a bug in Landfall: %v", what, cause)
	}
}

func describeLinks(links []link) string {
	var names []string
	for _, l := range links {
		names = append(names, fmt.Sprintf("%s (%s)", l.name, l.mac))
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}
