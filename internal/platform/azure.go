package platform

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/landfall-agent/landfall/internal/network"
)

// azureIMDSPatience is how long the metadata service is tried when the disc alone
// would do. Azure Stack may have no such service.
const azureIMDSPatience = 5 * time.Minute

func azure() source {
	return source{
		name:   "azure",
		detect: func(m *machine) bool { return m.dmi("chassis_asset_tag") == "7783-7084-3265-9085-8269-3286-77" },
		read:   readAzure, networkEveryBoot: true,
	}
}

func readAzure(ctx context.Context, s *session) (*result, error) {
	c := s.connect(ctx, service{
		base: linkLocal, header: http.Header{"Metadata": {"true"}},
		alsoRetry: []int{http.StatusNotFound, http.StatusGone},
	})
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
		c.giveUp = time.Now().Add(azureIMDSPatience)
	}
	imds, err := c.tree(ctx, "/metadata/instance?api-version=2021-08-01&extended=true")
	if hasStatus(err, http.StatusBadRequest) {
		imds, err = c.tree(ctx, "/metadata/instance?api-version=2019-06-01")
	}
	if err != nil && (disc == nil || ctx.Err() != nil) {
		return nil, err
	}
	if err != nil {
		s.warn("platform_unreadable", "azure: %v; only the provisioning disc is used", err)
	}

	r := &result{acknowledge: func(ctx context.Context) error { return s.reportToAzure(ctx, azureReportPatience, nil) }}
	r.Instance.ID = cmp.Or(s.machine.uuid(), strings.ToLower(imds.text("compute", "vmId")))
	if saved && swapUUID(s.last.InstanceID) == r.Instance.ID {
		r.Instance.ID = s.last.InstanceID
	}
	kept := azureDisc{}
	if last := s.lastOf(r.Instance.ID); last != nil {
		err = json.Unmarshal(last.Private, &kept)
	} else {
		kept, err = s.firstAzureBoot(ctx, disc, imds)
	}
	if err != nil {
		return nil, err
	}
	if r.private, err = json.Marshal(kept); err != nil {
		return nil, err
	}
	return r, r.fillAzure(kept, imds)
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

func (s *session) firstAzureBoot(ctx context.Context, disc *provisioning, imds tree) (kept azureDisc, err error) {
	// Custom data and the password are nowhere else.
	needed := imds.text("extended", "compute", "hasCustomData") == "true" ||
		imds.text("compute", "osProfile", "disablePasswordAuthentication") == "false"
	if disc == nil && needed {
		if disc, err = s.awaitAzureDisc(ctx); err != nil {
			return kept, err
		}
	}
	if disc == nil {
		if needed {
			s.warn("seed_missing", "azure: there is no provisioning disc, so neither custom data nor a password is applied")
		}
		return kept, nil
	}
	kept = azureDisc{Hostname: disc.HostName, User: disc.UserName, NoPasswords: disc.DisableSSHPasswords, Keys: disc.Keys}
	if kept.CustomData, err = decodeBase64(disc.CustomData); err != nil {
		return kept, fmt.Errorf("the custom data: %w", err)
	}
	// cloud-init's copy of the disc has this word in the password's place.
	if disc.UserPassword != "" && disc.UserPassword != "REDACTED" {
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
