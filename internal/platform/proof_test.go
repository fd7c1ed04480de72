package platform

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/vouch"
	"github.com/landfall-agent/landfall/internal/controller/vouch/vouchtest"
	"github.com/landfall-agent/landfall/internal/testing/cloud"
)

func provingCloud(name string) *cloud.Cloud {
	return cloud.All()[name](cloud.Instance{ID: "4711", Hostname: "web", NICs: []cloud.NIC{{MAC: "02:00:00:00:00:01", Addresses: []string{"192.0.2.101"}}}})
}

func TestProofPassesTheController(t *testing.T) {
	signer := vouchtest.New()
	files := signer.Files(t)
	verifier, err := vouch.New(vouch.Trust{EC2: []string{files.EC2}, GCE: files.GCE, Azure: files.Azure, AzureIssuerHosts: []string{}})
	if err != nil {
		t.Fatal(err)
	}
	for name, account := range map[string]string{"ec2": vouchtest.EC2Account, "gce": vouchtest.GCEProject, "azure": vouchtest.AzureSubscription} {
		t.Run(name, func(t *testing.T) {
			w, c := newWorld(t), provingCloud(name).Vouch(signer, account)
			w.join(c)
			for _, binding := range []Binding{{Key: []byte("key")}, {Key: []byte("key"), Challenge: []byte("session")}} {
				proof, err := w.session().prove(t.Context(), name, binding)
				if err != nil {
					t.Fatal(err)
				}
				id, err := verifier.Verify(t.Context(), vouch.Claim{Cloud: name, Account: account, Proof: proof, Binding: vouch.Binding(binding)}, time.Now())
				if err != nil || id.InstanceID != c.InstanceID || id.Bound != (name != "ec2") {
					t.Errorf("the controller makes %+v, %v of it; want the instance %s", id, err, c.InstanceID)
				}
			}
			if len(w.events) > 0 {
				t.Errorf("the network was touched: %v", w.events)
			}
		})
	}
}

func TestNoProofSaysWhy(t *testing.T) {
	for _, test := range []struct {
		name, platform, want string
		prepare              func(*world)
	}{
		{"no platform", "", "has no platform", func(*world) {}},
		{"another platform", "hetzner", "platform is hetzner", func(*world) {}},
		{"no service account", "gce", "attach a service account", func(w *world) { w.join(provingCloud("gce")) }},
		{"prohibited", "ec2", "disable_ec2_metadata", (*world).prohibit},
		{"an outage", "azure", "503", func(w *world) {
			c := provingCloud("azure")
			c.Outage(http.StatusServiceUnavailable)
			w.join(c)
		}},
		{"an empty answer", "azure", "holds none", func(w *world) {
			w.serve("169.254.169.254:80", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("{}")) }))
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				test.prepare(w)
				proof, err := w.session().prove(t.Context(), test.platform, Binding{Key: []byte("key")})
				if proof != "" || err == nil || !strings.Contains(err.Error(), test.want) {
					t.Errorf("got %q, %v; want an error with %q", proof, err, test.want)
				}
				if errors.Is(err, ErrNoProof) != (len(w.dialled) == 0) {
					t.Errorf("%v, after dialling %v", err, w.dialled)
				}
			})
		})
	}
}
