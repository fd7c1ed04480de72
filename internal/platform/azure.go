package platform

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/landfall-agent/landfall/internal/host/fetch"
	"github.com/landfall-agent/landfall/internal/network"
)

// azureIMDSMaxWait is how long the metadata service is tried when the disc alone
// would do. Azure Stack may have no such service.
const azureIMDSMaxWait = 5 * time.Minute

func azure() source {
	return source{
		name:   "azure",
		detect: func(m *machine) bool { return m.dmi("chassis_asset_tag") == "7783-7084-3265-9085-8269-3286-77" },
		read:   readAzure, networkEveryBoot: true, notices: azureNotices,
	}
}

func azureService() service {
	return service{base: linkLocal, header: http.Header{"Metadata": {"true"}}, alsoRetry: []int{http.StatusNotFound, http.StatusGone}}
}

func readAzure(ctx context.Context, s *session) (*result, error) {
	c := s.connect(ctx, azureService())
	r, err := s.gatherAzure(ctx, c)
	if err != nil && s.last == nil && ctx.Err() == nil && !s.readOnly {
		// Otherwise the deployment would hang until Azure gives up, and say nothing.
		err = errors.Join(err, s.reportToAzure(ctx, time.Minute, err))
	}
	return r, err
}

func (s *session) gatherAzure(ctx context.Context, c *client) (*result, error) {
	// The disc is there only while the VM is being created. Later boots use what was saved from it.
	saved := s.last != nil && s.last.Platform == "azure"
	var disc *provisioning
	var err error
	if !saved {
		if disc, err = s.readAzureDisc(); err != nil {
			return nil, err
		}
	}
	if disc != nil && s.machine.uuid() != "" && c.giveUp.IsZero() {
		c.giveUp = time.Now().Add(azureIMDSMaxWait)
	}
	imds, err := c.tree(ctx, "/metadata/instance?api-version=2021-08-01&extended=true")
	if fetch.Status(err) == http.StatusBadRequest {
		imds, err = c.tree(ctx, "/metadata/instance?api-version=2019-06-01")
	}
	if err != nil && (disc == nil || ctx.Err() != nil) {
		return nil, err
	}
	if err != nil {
		s.warn("platform_unreadable", "azure: %v; only the provisioning disc is used", err)
	}

	r := &result{acknowledge: func(ctx context.Context) error { return s.reportToAzure(ctx, azureReportMaxWait, nil) }}
	r.Instance.ID = cmp.Or(s.machine.uuid(), strings.ToLower(imds.text("compute", "vmId")))
	if saved && swapUUID(s.last.InstanceID) == r.Instance.ID {
		r.Instance.ID = s.last.InstanceID
	}
	kept := azureDisc{}
	last := s.lastOf(r.Instance.ID)
	if last != nil {
		err = json.Unmarshal(last.Private, &kept)
	} else if disc, err = s.neededAzureDisc(ctx, disc, imds); err == nil && disc != nil {
		kept, err = disc.toKeep()
	}
	if err != nil {
		return nil, err
	}
	if r.private, err = json.Marshal(kept); err != nil {
		return nil, err
	}
	known, profile := kept, imds.tree("compute", "osProfile")
	known.Hostname, known.User = cmp.Or(kept.Hostname, profile.text("computerName")), cmp.Or(kept.User, profile.text("adminUsername"))
	s.leaveOVF(disc, known, last == nil)
	err = r.fillAzure(kept, imds)
	s.narrowAzureNetwork(r)
	return r, err
}

// narrowAzureNetwork follows the image's settings. Without apply_network_config the first NIC
// is still described, so that each boot replaces the files of one that had more.
func (s *session) narrowAzureNetwork(r *result) {
	described := !s.turnedOff("apply_network_config")
	if !described {
		r.keepFirstNIC()
	}
	if !described || s.turnedOff("apply_network_config_for_secondary_ips") {
		r.keepLeasedAddresses()
	}
	if r.network != nil && s.turnedOff("apply_network_config_set_name") {
		for n := range r.network.Interfaces {
			r.network.Interfaces[n].Name = ""
		}
	}
}

// azureDisc is what is kept of the provisioning disc: everything but the clear password.
type azureDisc struct {
	Hostname     string   `json:"hostname"`
	User         string   `json:"user"`
	PasswordHash string   `json:"password_hash"`
	NoPasswords  string   `json:"no_passwords"`
	Keys         []string `json:"keys"`
	CustomData   []byte   `json:"custom_data"`
}

// neededAzureDisc waits for a disc that has not come, if the metadata says that it holds anything.
func (s *session) neededAzureDisc(ctx context.Context, disc *provisioning, imds tree) (*provisioning, error) {
	// Custom data and the password are nowhere else.
	needed := imds.text("extended", "compute", "hasCustomData") == "true" ||
		imds.text("compute", "osProfile", "disablePasswordAuthentication") == "false"
	if disc != nil || !needed {
		return disc, nil
	}
	disc, err := s.awaitAzureDisc(ctx)
	if disc == nil && err == nil {
		s.warn("seed_missing", "azure: there is no provisioning disc, so neither custom data nor a password is applied")
	}
	return disc, err
}

func (disc *provisioning) toKeep() (kept azureDisc, err error) {
	kept = azureDisc{Hostname: disc.HostName, User: disc.UserName, NoPasswords: disc.DisableSSHPasswords, Keys: disc.Keys}
	if kept.CustomData, err = decodeBase64(disc.CustomData); err != nil {
		return kept, fmt.Errorf("the custom data: %w", err)
	}
	if disc.UserPassword != "" && disc.UserPassword != redactedPassword {
		hash, err := bcrypt.GenerateFromPassword([]byte(disc.UserPassword), bcrypt.DefaultCost)
		if err != nil {
			return kept, fmt.Errorf("cannot hash the password: %w", err)
		}
		kept.PasswordHash = string(hash)
	}
	return kept, nil
}

func (r *result) fillAzure(disc azureDisc, imds tree) (err error) {
	compute := imds.tree("compute")
	profile := compute.tree("osProfile")
	r.Instance.Hostname = cmp.Or(profile.text("computerName"), disc.Hostname)
	r.Instance.Region, r.Instance.Zone = compute.text("location"), cmp.Or(compute.text("zone"), compute.text("platformFaultDomain"))
	for _, key := range compute.trees("publicKeys") {
		r.Instance.SSHKeys = append(r.Instance.SSHKeys, strings.TrimSpace(strings.ReplaceAll(key.text("keyData"), "\r\n", "")))
	}
	if len(r.Instance.SSHKeys) == 0 {
		r.Instance.SSHKeys = asLines(strings.Join(disc.Keys, "\n"))
	}
	compute.take("customData")
	if r.UserData, err = decodeBase64(asText(compute.take("userData"))); err != nil {
		return fmt.Errorf("the user data: %w", err)
	}
	if len(disc.CustomData) > 0 {
		r.UserData = disc.CustomData
	}
	r.setMeta(tree{"imds": imds})
	r.addAzureNICs(imds.trees("network", "interface"))

	config, user := tree{}, tree{}
	if name := cmp.Or(profile.text("adminUsername"), disc.User); name != "" {
		user["name"] = name
	}
	if disc.PasswordHash != "" {
		user["hashed_passwd"], user["lock_passwd"], config["ssh_pwauth"] = disc.PasswordHash, false, true
	}
	if disabled, err := strconv.ParseBool(cmp.Or(profile.text("disablePasswordAuthentication"), disc.NoPasswords)); err == nil {
		config["ssh_pwauth"] = !disabled
	}
	if len(user) > 0 {
		config["system_info"] = tree{"default_user": user}
	}
	r.Config, err = asDocument(config)
	return err
}

func (r *result) addAzureNICs(nics []tree) {
	for n, meta := range nics {
		nic := network.NIC(withColons(meta.text("macAddress")))
		nic.Name, nic.DHCP4 = "eth"+strconv.Itoa(n), true
		if len(nics) > 1 {
			nic.Lease = network.Lease{Metric: 100 * (n + 1), NoDNS: n > 0}
		}
		addressed := false
		for _, family := range []string{"ipv4", "ipv6"} {
			var addresses []string
			for _, address := range meta.trees(family, "ipAddress") {
				addresses = append(addresses, address.text("privateIpAddress"))
			}
			mask := map[string]string{"ipv6": "128"}[family]
			if subnets := meta.trees(family, "subnet"); len(subnets) > 0 {
				mask = cmp.Or(subnets[0].text("prefix"), mask)
			}
			r.addSecondaries(&nic, addresses, mask)
			addressed = addressed || len(addresses) > 0
			nic.DHCP6 = family == "ipv6" && len(addresses) > 0
		}
		if addressed {
			r.addNIC(nic)
		}
	}
}

func withColons(mac string) string {
	var pairs []string
	for mac = strings.ReplaceAll(mac, ":", ""); len(mac) >= 2; mac = mac[2:] {
		pairs = append(pairs, mac[:2])
	}
	return strings.Join(pairs, ":")
}

// azureNotices leaves other VMs alone: the first request turns scheduled events on,
// after which Azure delays a restart that the owner asks for.
func azureNotices(_ *machine, meta tree) *noticePoll {
	compute := meta.tree("imds", "compute")
	if priority := strings.ToLower(compute.text("priority")); priority != "spot" && priority != "low" {
		return nil
	}
	isThisVM := func(name string) bool { return strings.EqualFold(name, compute.text("name")) }
	return &noticePoll{service: azureService(), every: time.Second, ask: func(ctx context.Context, c *client) (*Notice, error) {
		text, err := c.send(ctx, request{path: "/metadata/scheduledevents?api-version=2020-07-01"})
		if err != nil {
			return nil, err
		}
		var document struct {
			Events []struct {
				EventType, NotBefore string
				Resources            []string
			}
		}
		if json.Unmarshal(text, &document) != nil {
			return nil, errors.New("the scheduled events are not in the documented form")
		}
		for _, event := range document.Events {
			// A neighbour's events are listed too.
			if (event.EventType == "Preempt" || event.EventType == "Terminate") && slices.ContainsFunc(event.Resources, isThisVM) {
				at, _ := http.ParseTime(event.NotBefore) // blank once it has started
				return &Notice{Action: strings.ToLower(event.EventType), At: at}, nil
			}
		}
		return nil, nil
	}}
}
